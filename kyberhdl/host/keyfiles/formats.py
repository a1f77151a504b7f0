"""Between a file's bytes and a key or a ciphertext. What cannot be read raises ``ValueError``."""

from collections.abc import Callable, Mapping
from typing import Any

from ...errors import check_length, check_option
from ...params import PARAMETER_SETS, SEED_BYTES, Params
from . import der, text
from .keys import PrivateKey, PublicKey

FORMATS = ("pem", "der", "raw", "hex")
_LABELS = {PublicKey: text.PUBLIC, PrivateKey: text.PRIVATE}
_SEED = 2 * SEED_BYTES

# For each length that a bare key of a set may have, how to make the key of its bytes.
_Readers = Callable[[Params], Mapping[int, Callable[[bytes], Any]]]


def check_format(format: str, params: Params) -> None:
    """Raise ``ValueError`` unless keys of ``params`` can be written in ``format``."""
    check_option("format", format, FORMATS)
    if params.round3 and format in ("pem", "der"):
        raise ValueError(f"{params} has no PEM or DER form: give --format raw or --format hex")


def encode_key(key: PublicKey | PrivateKey, format: str = "pem") -> bytes:
    """A raw or hex private key is its seed, its expanded key, or the one and then the other."""
    check_format(format, key.params)
    if format == "pem":
        return text.to_pem(_LABELS[type(key)], der.encode(key))
    if format == "der":
        return der.encode(key)
    bare = key.ek if isinstance(key, PublicKey) else (key.seed or b"") + (key.dk or b"")
    return encode_bytes(bare, format)


def encode_bytes(data: bytes, format: str = "raw") -> bytes:
    """For a ciphertext or a secret."""
    check_option("format", format, ("raw", "hex"))
    return text.to_hex(data) if format == "hex" else data


def decode_public_key(data: bytes, params: Params | None = None) -> PublicKey:
    """A key in any format. PEM and DER must agree with ``params``; raw and hex need it."""
    return _decode_key(data, params, PublicKey, lambda p: {p.ek_bytes: lambda ek: PublicKey(p, ek)})


def decode_private_key(data: bytes, params: Params | None = None) -> PrivateKey:
    """As ``decode_public_key``. Whether its parts agree shows in ``load_private_key``."""

    def readers(params: Params) -> dict[int, Callable[[bytes], PrivateKey]]:
        return {
            _SEED: lambda seed: PrivateKey(params, seed=seed),
            params.dk_bytes: lambda dk: PrivateKey(params, dk=dk),
            _SEED + params.dk_bytes: lambda both: PrivateKey(params, both[:_SEED], both[_SEED:]),
        }

    return _decode_key(data, params, PrivateKey, readers)


def decode_ciphertext(data: bytes, params: Params) -> bytes:
    """A ciphertext, raw or in hex."""
    c, form = _unwrap(data, None)
    check_length(f"a {form} ciphertext of {params}", c, params.ciphertext_bytes)
    return c


def _unwrap(data: bytes, label: str | None) -> tuple[bytes, str]:
    """The bytes that ``data`` stands for, and how it spells them."""
    string = text.as_text(data)
    if string is None:
        return data, "raw"
    if not string.strip():
        raise ValueError("it is empty")
    if not text.is_pem(string):
        return text.from_hex(string), "hex"
    if label is None:
        raise ValueError("it is PEM, but a ciphertext is raw or hex")
    return text.from_pem(string, label), "PEM"


def _decode_key(data: bytes, params: Params | None, kind: type, readers: _Readers) -> Any:
    name = _LABELS[kind].lower()
    data, form = _unwrap(data, _LABELS[kind])
    if form == "PEM" or der.names_ml_kem(data) or der.is_key(data):
        key = der.decode(data)
        if not isinstance(key, kind):
            raise ValueError(f"it holds a {_LABELS[type(key)].lower()}, not a {name}")
        if params not in (None, key.params):
            raise ValueError(f"the key is for {key.params}, not for {params}")
        return key

    if params is None:
        fitting = ", ".join(each.name for each in PARAMETER_SETS if len(data) in readers(each))
        if not fitting:
            raise ValueError(f"it is not PEM or DER, and no {form} {name} has {len(data)} bytes")
        raise ValueError(f"a {form} key does not name its set: give --params, one of {fitting}")
    if len(data) not in readers(params):
        sizes = " or ".join(map(str, readers(params)))
        raise ValueError(f"a {form} {name} of {params} must be {sizes} bytes, not {len(data)}")
    return readers(params)[len(data)](data)
