"""Sums and products of polynomials."""

from ..engine import EngineOp, PolyEngine, engine_command
from .adder import PolyAdder
from .pointwise import PointwiseMultiplier

__all__ = ["EngineOp", "PointwiseMultiplier", "PolyAdder", "PolyEngine", "engine_command"]
