"""Conversion and compression (FIPS 203, section 4.2.1)."""

from collections.abc import Sequence

from ..params import Q


def bits_to_bytes(bits: Sequence[int]) -> bytes:
    """Algorithm 3."""
    return byte_encode(bits, 1)


def bytes_to_bits(data: bytes) -> list[int]:
    """Algorithm 4."""
    return byte_decode(data, 1)


def byte_encode(f: Sequence[int], d: int) -> bytes:
    """Algorithm 5: pack ``d``-bit integers."""
    return sum(a << d * i for i, a in enumerate(f)).to_bytes(len(f) * d // 8, "little")


def byte_decode(data: bytes, d: int) -> list[int]:
    """Algorithm 6: unpack ``d``-bit integers, modulo q where ``d`` is 12."""
    bits = int.from_bytes(data, "little")
    return [(bits >> offset) % 2**d % Q for offset in range(0, 8 * len(data), d)]


def compress(f: Sequence[int], d: int) -> list[int]:
    """Equation 4.7, on each coefficient."""
    return [((x << d) + Q // 2) // Q % 2**d for x in f]


def decompress(f: Sequence[int], d: int) -> list[int]:
    """Equation 4.8, on each coefficient."""
    return [(Q * y + 2 ** (d - 1)) >> d for y in f]
