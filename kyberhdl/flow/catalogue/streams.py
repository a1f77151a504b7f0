"""Buffers and width changers."""

from collections.abc import Iterator
from math import lcm
from random import Random
from typing import Any

from ...errors import check_option
from ...params import N
from ...sim.streams import to_beats
from ...stream import FIFO, Gearbox, Relane, SkidBuffer
from .design import Design, Job
from .timers import stream_cycles


def _skid_buffer(*, width: int = 32) -> SkidBuffer:
    check_option("width", width, range(1, 4097))
    return SkidBuffer(width)


def _fifo(*, width: int = 32, depth: int = 16, memory: str = "auto") -> FIFO:
    check_option("width", width, range(1, 4097))
    return FIFO(width, depth=depth, memory=memory)


def _words(block: Any, options: Any, rng: Random) -> Iterator[Job]:
    while True:
        word = rng.getrandbits(options.width)
        yield {"i": [word], "o": [word]}


def _bits(block: Any, options: Any, rng: Random) -> Iterator[Job]:
    """A job is the fewest bits that fill whole words on both sides."""
    size = lcm(options.i_width, options.o_width)

    def cut(bits: int, width: int) -> list[Any]:
        words = [(bits >> n) % 2**width for n in range(0, size, width)]
        framed = [{"data": word, "last": int(n == len(words))} for n, word in enumerate(words, 1)]
        return framed if options.framed else words

    while True:
        bits = rng.getrandbits(size)
        yield {"i": cut(bits, options.i_width), "o": cut(bits, options.o_width)}


def _lanes(block: Any, options: Any, rng: Random) -> Iterator[Job]:
    while True:
        values = [rng.getrandbits(options.bits) for _ in range(N)]
        yield {"i": to_beats(values, options.i_lanes), "o": to_beats(values, options.o_lanes)}


DESIGNS = [
    Design("gearbox", "Gearbox", Gearbox, _bits, stream_cycles, {"i_width": 64, "o_width": 24}),
    Design("relane", "Relane", Relane, _lanes, stream_cycles, {"i_lanes": 4, "o_lanes": 2}),
    Design("skid-buffer", "SkidBuffer", _skid_buffer, _words, stream_cycles, test_jobs=64),
    Design("fifo", "FIFO", _fifo, _words, stream_cycles, test_jobs=64),
]
