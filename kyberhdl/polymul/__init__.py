"""Sums and products of polynomials."""

from .adder import PolyAdder
from .pointwise import PointwiseMultiplier

__all__ = ["PointwiseMultiplier", "PolyAdder"]
