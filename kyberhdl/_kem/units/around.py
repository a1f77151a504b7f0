"""The units around every datapath, and the smallest of them, which stores the input packets."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring

from ...stream import Gearbox, Stream, stream_in
from ..profile import Plan
from ..program.addresses import Channel
from ..program.steps import Receive
from .operands import Operands
from .output import Output
from .results import Results
from .unit import Unit

_INPUT = Channel("input_words", lambda step: step.into if isinstance(step, Receive) else [])


class Input(Unit):
    """Turns the words that are ``received`` into the store's ``input_words``."""

    received: Stream
    input_words: Stream

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, {"received": stream_in(plan.width)}, writes=[_INPUT])

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.gearbox = gearbox = Gearbox(i_width=self.plan.width, o_width=self.plan.word)
        wiring.connect(m, wiring.flipped(self.received), gearbox.i)
        words = self.cut_from_port(m, "words", gearbox.o)
        wiring.connect(m, words, wiring.flipped(self.input_words))
        return m


def around(plan: Plan, *, hasher: Unit, **own: Unit) -> dict[str, Unit]:
    """A profile's ``own`` units among the common ones, in their order of priority at the store."""
    first = {"hasher": hasher, "operands": Operands(plan), "results": Results(plan)}
    return first | own | {"output": Output(plan), "input": Input(plan)}
