"""Payload layouts, stall logic, buffers and width changers: what lets any two blocks connect."""

from .buffers import FIFO, SkidBuffer
from .gearbox import Gearbox, Relane
from .handshake import HeldCommand, Pipeline, Stream, chain, fires, has_room, join, new_stream
from .layouts import LANES, coefficients, message, packet, stream_in, stream_out

__all__ = [
    "FIFO",
    "LANES",
    "Gearbox",
    "HeldCommand",
    "Pipeline",
    "Relane",
    "SkidBuffer",
    "Stream",
    "chain",
    "coefficients",
    "fires",
    "has_room",
    "join",
    "message",
    "new_stream",
    "packet",
    "stream_in",
    "stream_out",
]
