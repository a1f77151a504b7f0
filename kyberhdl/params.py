"""The parameter sets. One object drives both the model and the hardware."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

__all__ = [
    "KYBER_512",
    "KYBER_768",
    "KYBER_1024",
    "ML_KEM_512",
    "ML_KEM_768",
    "ML_KEM_1024",
    "PARAMETER_SETS",
    "SEED_BYTES",
    "N",
    "Params",
    "Q",
    "by_name",
    "parameter_sets",
]

N = 256  # coefficients in a polynomial
Q = 3329  # the modulus, 13 * 2**8 + 1
SEED_BYTES = 32  # of d, z, m, K and every other seed or hash


@dataclass(frozen=True, repr=False)
class Params:
    """A row of FIPS 203's Table 2. With ``round3``, the same row in round-3 Kyber."""

    k: int
    eta1: int
    eta2: int
    du: int
    dv: int
    round3: bool = False

    @property
    def name(self) -> str:
        return f"{'Kyber' if self.round3 else 'ML-KEM-'}{N * self.k}"

    @property
    def ek_bytes(self) -> int:
        return 384 * self.k + 32

    @property
    def dk_bytes(self) -> int:
        return 768 * self.k + 96

    @property
    def ciphertext_bytes(self) -> int:
        return 32 * (self.du * self.k + self.dv)

    def __repr__(self) -> str:
        return self.name


ML_KEM_512 = Params(k=2, eta1=3, eta2=2, du=10, dv=4)
ML_KEM_768 = Params(k=3, eta1=2, eta2=2, du=10, dv=4)
ML_KEM_1024 = Params(k=4, eta1=2, eta2=2, du=11, dv=5)
KYBER_512 = replace(ML_KEM_512, round3=True)
KYBER_768 = replace(ML_KEM_768, round3=True)
KYBER_1024 = replace(ML_KEM_1024, round3=True)

PARAMETER_SETS = (ML_KEM_512, ML_KEM_768, ML_KEM_1024, KYBER_512, KYBER_768, KYBER_1024)


def by_name(name: str) -> Params:
    """Find a set by its name, in any letter case, with or without ``-`` and ``_``."""

    def plain(text: str) -> str:
        return text.lower().replace("-", "").replace("_", "")

    for params in PARAMETER_SETS:
        if plain(params.name) == plain(name):
            return params
    raise _unknown(name)


def parameter_sets(params: Params | Iterable[Params]) -> tuple[Params, ...]:
    """Check one set, or several of one family, and give them in order of ``k``."""
    sets = (
        list(params) if isinstance(params, Iterable) and not isinstance(params, str) else [params]
    )
    if not sets:
        raise _unknown(params)
    for given in sets:
        if given not in PARAMETER_SETS:
            raise _unknown(given)
    known = tuple(each for each in PARAMETER_SETS if each in sets)
    if len({each.round3 for each in known}) > 1:
        raise ValueError(f"params must be all ML-KEM or all round-3 Kyber, not the mix {sets!r}")
    return known


def _unknown(given: object) -> ValueError:
    names = ", ".join(params.name for params in PARAMETER_SETS)
    return ValueError(f"params must be among the parameter sets {names}, not {given!r}")
