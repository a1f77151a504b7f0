"""PEM (RFC 7468) and hex, as programs write them and as people save them."""

import base64
import binascii
import json
import re

PUBLIC, PRIVATE = "PUBLIC KEY", "PRIVATE KEY"
_BOUNDARY = re.compile(r"-----(BEGIN|END) ([A-Z0-9 #.-]{1,64}?)-----")


def as_text(data: bytes) -> str | None:
    """``data`` as text, or None if it is binary.

    Whatever is printable ASCII counts as text, so that damaged hex never passes for raw bytes.
    """
    text = data.decode(json.detect_encoding(data), errors="replace")
    return text if "-----BEGIN" in text or re.fullmatch(r"[!-~\s\ufeff]*", text) else None


def is_pem(text: str) -> bool:
    return "BEGIN " in text or "-----" in text


def to_pem(label: str, der: bytes) -> bytes:
    lines = re.findall(".{1,64}", base64.b64encode(der).decode())
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""]).encode()


def from_pem(text: str, label: str) -> bytes:
    """The DER in the one block with ``label``. Other blocks, and text around them, are ignored."""
    marks = list(_BOUNDARY.finditer(text))
    blocks = set()
    for begin, end in zip(marks, [*marks[1:], None]):
        if begin.groups() == ("BEGIN", label):
            if end is None or end.groups() != ("END", label):
                raise ValueError(f"the PEM is cut short: it has no line -----END {label}-----")
            blocks.add(_from_base64(text[begin.end() : end.start()]))
    if len(blocks) > 1:
        raise ValueError(f"it holds {len(blocks)} different keys: keep the one that is meant")
    if blocks:
        return blocks.pop()
    found = next((mark[2] for mark in marks if mark[1] == "BEGIN"), None)
    if found is None:
        raise ValueError(f"the PEM is damaged: it has no line -----BEGIN {label}-----")
    advice = ": decrypt it first, as `openssl pkey` does" if found == f"ENCRYPTED {label}" else ""
    raise ValueError(f"its PEM is labelled {found}, not {label}{advice}")


def _from_base64(body: str) -> bytes:
    if stray := re.search(r"[^A-Za-z0-9+/=\s]", body):
        raise ValueError(f"the PEM is damaged: {stray[0]!r} is not base64")
    try:
        return binascii.a2b_base64("".join(body.split()), strict_mode=True)
    except binascii.Error:
        raise ValueError("the PEM is damaged: its base64 has lost or gained characters") from None


def to_hex(data: bytes) -> bytes:
    return f"{data.hex()}\n".encode()


def from_hex(text: str) -> bytes:
    """Digits in either case, with white space anywhere, and colons between bytes."""
    if stray := re.search(r"[^0-9A-Fa-f:\s\ufeff]", text):
        line = len(text[: stray.end()].splitlines())
        raise ValueError(f"it is text, but neither PEM nor hex: line {line} has {stray[0]!r}")
    groups = [re.sub(r"[\s\ufeff]", "", group) for group in text.split(":")]
    if any(len(group) % 2 for group in groups):
        raise ValueError("the hex has an odd number of digits")
    return bytes.fromhex("".join(groups))
