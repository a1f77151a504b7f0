"""What a key file holds, and how a core is given it."""

from dataclasses import dataclass, field
from secrets import compare_digest

from ...errors import check_length
from ...params import SEED_BYTES, Params
from ...protocol import Op
from ..driver import Driver, SelfTestError


@dataclass(frozen=True)
class PublicKey:
    params: Params
    ek: bytes

    def __post_init__(self) -> None:
        check_length(f"a public key of {self.params}", self.ek, self.params.ek_bytes)


@dataclass(frozen=True)
class PrivateKey:
    """The ``seed`` (d ‖ z), the expanded key ``dk``, or both; and ``ek`` if the file has it."""

    params: Params
    seed: bytes | None = field(default=None, repr=False)
    dk: bytes | None = field(default=None, repr=False)
    ek: bytes | None = None

    def __post_init__(self) -> None:
        if self.seed is None and self.dk is None:
            raise ValueError("a private key must have a seed, an expanded key or both")
        for name, part, size in (
            ("a seed", self.seed, 2 * SEED_BYTES),
            (f"an expanded key of {self.params}", self.dk, self.params.dk_bytes),
            (f"a public key of {self.params}", self.ek, self.params.ek_bytes),
        ):
            if part is not None:
                check_length(name, part, size)


def load_private_key(kem: Driver, key: PrivateKey, *, slot: int = 0) -> None:
    """Make ``key`` resident. The core expands a seed; parts that disagree raise ``ValueError``."""
    if key.params not in kem.params:
        raise ValueError(f"the core was not built for {key.params}")
    if key.seed is None:
        assert key.dk is not None
        kem.import_key(key.dk, slot=slot)
        ek = _public_part(key.dk, key.params)
    else:
        ek = kem.keygen(key.seed, params=key.params, slot=slot)
        if key.dk is not None and not _expands_to(kem, key.seed, ek, key.dk, key.params, slot):
            raise ValueError("the seed and the expanded key disagree")
    if key.ek not in (None, ek):
        raise ValueError("the private key and the public key that comes with it disagree")


def _expands_to(kem: Driver, seed: bytes, ek: bytes, dk: bytes, params: Params, slot: int) -> bool:
    """Whether the resident key, which ``seed`` made along with ``ek``, is ``dk``."""
    if Op.EXPORT_KEY in kem.ops:
        return compare_digest(kem.export_key(slot=slot), dk)
    # This core lets no key out, so the secret vector is judged by whether it works.
    if _public_part(dk, params) != ek or not compare_digest(dk[-SEED_BYTES:], seed[SEED_BYTES:]):
        return False
    kem.import_key(dk, slot=slot)
    try:
        kem.pairwise_check(ek, slot=slot)
    except SelfTestError:
        return False
    kem.keygen(seed, params=params, slot=slot)
    return True


def _public_part(dk: bytes, params: Params) -> bytes:
    return dk[: -2 * SEED_BYTES][-params.ek_bytes :]
