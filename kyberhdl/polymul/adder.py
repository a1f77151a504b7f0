"""The sum or difference of two polynomials."""

from typing import Any

from amaranth import Cat, Module, Mux, Value

from ..block import Block
from ..errors import check_option
from ..params import N, Q
from ..reduce import mod_add, mod_sub
from ..stream import (
    LANES,
    HeldCommand,
    Pipeline,
    Stream,
    coefficients,
    fires,
    join,
    stream_in,
    stream_out,
)


class PolyAdder(Block):
    """``o = a + b`` or ``o = a - b``, with every coefficient in ``0 .. q-1``.

    One beat a cycle, one cycle later.

    Parameters
    ----------
    lanes : int
        A power of two.
    operation : str
        ``"add"``, ``"subtract"``, or ``"both"``, where the stream ``cmd`` takes a word for each
        polynomial: 0 to add, 1 to subtract.
    """

    cmd: Stream
    a: Stream
    b: Stream
    o: Stream
    delay = 1

    def __init__(self, *, lanes: int = 2, operation: str = "add") -> None:
        check_option("lanes", lanes, LANES)
        check_option("operation", operation, ("add", "subtract", "both"))
        self._operation = operation
        self.latency = self.interval = N // lanes
        beat = coefficients(lanes)
        ports = {"a": stream_in(beat), "b": stream_in(beat), "o": stream_out(beat)}
        super().__init__(ports | ({"cmd": stream_in(1)} if operation == "both" else {}))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pairs = zip(self.a.payload, self.b.payload)
        results: list[Value]
        if self._operation == "both":
            subtract = HeldCommand(m, self.cmd, self.interval)
            operands = join(m, self.a, self.b, when=subtract.valid)
            m.d.comb += subtract.step.eq(fires(operands))
            results = [mod_add(a, Mux(subtract.payload, (Q - b)[:12], b)) for a, b in pairs]
        else:
            operands = join(m, self.a, self.b)
            results = [(mod_add if self._operation == "add" else mod_sub)(a, b) for a, b in pairs]
        pipeline = Pipeline(m, operands, self.o, self.delay)
        m.d.comb += self.o.payload.eq(pipeline.register(Cat(results), name="results"))
        return m
