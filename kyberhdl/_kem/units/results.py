"""Turns the datapath's results back into words."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from amaranth import Module
from amaranth.lib.wiring import flipped

from ...codec import ByteEncode, Compress
from ...stream import SkidBuffer, Split, Stream, coefficients, stream_in, stream_out
from ..profile import Plan
from ..program.addresses import Channel
from ..program.programs import Program
from ..program.steps import Arithmetic, Span, Step
from .unit import Unit, connect


def _stored(step: Step) -> list[Span]:
    return step.writes() if isinstance(step, Arithmetic) else []


def _ds(program: Program) -> list[int]:
    return [step.result.d for step in program.of(Arithmetic) if step.result]


class Results(Unit):
    """Compresses and encodes each ``result``, for the store or to be ``compared`` with c."""

    guarded_control = r"(?!.*gathered).*"  # which are data, however narrow

    result: Stream
    result_words: Stream
    compared: Stream

    def __init__(self, plan: Plan) -> None:
        ports = {"result": stream_in(coefficients(plan.lanes)), "compared": stream_out(plan.word)}
        super().__init__(plan, ports, writes=[Channel("result_words", _stored)])

    def _segments(self, program: Program) -> Iterator[dict[str, int]]:
        results = [(step.compared, step.result.d) for step in program.of(Arithmetic) if step.result]
        for compared, group in groupby(results, key=lambda result: result[0]):
            yield {"way": compared, "beats": sum(d for _, d in group) * self.plan.burst}

    def elaborate(self, platform: Any) -> Module:
        m, plan = Module(), self.plan
        d = plan.choices(_ds, 12)
        compress = Compress(d=d, lanes=plan.lanes)
        encoder = ByteEncode(d=d, lanes=plan.lanes, width=plan.word)
        lengths = [segment["beats"] for each in plan.programs for segment in self._segments(each)]
        split = Split(plan.word, pattern="cmd", beats=lengths or [1])
        self.steer(m, "compress", compress, _ds)
        self.steer(m, "encoder", encoder, _ds)
        self.steer(m, "split", split, self._segments)
        m.submodules.polynomials = polynomials = SkidBuffer(coefficients(plan.lanes))
        connect(m, flipped(self.result), polynomials.i, polynomials.o, compress.i)
        connect(m, self.cut(m, "fields", compress.o), encoder.i, encoder.o, split.i)
        # The buffers follow the split, since the store's choice of a writer takes a whole cycle.
        for way, port in zip(split.o, ("result_words", "compared")):
            m.submodules[port] = words = SkidBuffer(plan.word)
            connect(m, way, words.i, words.o, flipped(getattr(self, port)))
        return m
