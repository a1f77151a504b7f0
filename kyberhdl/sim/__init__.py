"""Simulation of the gateware."""

from typing import TYPE_CHECKING, Any

from .bench import StreamError, Traffic

if TYPE_CHECKING:
    from .kem import SimulatedKEM

__all__ = ["SimulatedKEM", "StreamError", "Traffic"]


def __getattr__(name: str) -> Any:
    # On demand, so that testing one block does not import the whole core.
    if name == "SimulatedKEM":
        from .kem import SimulatedKEM

        return SimulatedKEM
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
