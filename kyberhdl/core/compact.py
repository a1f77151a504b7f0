"""The compact datapath: two butterflies work in place, and do the products too."""

from collections.abc import Iterator
from typing import Any

from amaranth import Module, Mux
from amaranth.lib import wiring

from ..params import N
from ..polymul import EngineOp, PolyEngine
from ..stream import HeldCommand, fires
from .datapath import Datapath, adds_operand, arithmetic
from .programs import Program
from .steps import Transform

_ACCUMULATORS = (4, 5)  # after the vector's slots; one is emptied while the other fills


def _commands(program: Program) -> Iterator[dict[str, int]]:
    for n, step in enumerate(arithmetic(program)):
        slot = step.index if isinstance(step, Transform) else _ACCUMULATORS[n % 2]
        if not adds_operand(step):
            yield {"op": EngineOp.LOAD, "slot": slot}
            yield {"op": EngineOp.NTT, "slot": slot}
        if not isinstance(step, Transform):
            for j in range(program.params.k):
                op = EngineOp.MULTIPLY if j == 0 and adds_operand(step) else EngineOp.MULTIPLY_ADD
                yield {"op": op, "slot": slot, "b": j}
        if adds_operand(step):
            yield {"op": EngineOp.INVERSE_NTT, "slot": slot}
        if step.result:
            yield {"op": EngineOp.STORE, "slot": slot}


def _addends(program: Program) -> list[bool]:
    return [adds_operand(step) for step in arithmetic(program) if step.result]


class CompactDatapath(Datapath):
    """One ``PolyEngine`` with two multipliers, as in Xing and Li."""

    word = 32
    lanes = 2
    candidates = 2
    wipe_cycles = 560

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        script = self.script
        ops = {EngineOp(each["op"]) for program in script.programs for each in _commands(program)}
        engine = PolyEngine(
            butterflies=2,
            lanes=self.lanes,
            slots=max(_ACCUMULATORS) + 1,
            ops=ops | {EngineOp.MULTIPLY_ADD},
            operand="stream",
            reducer=self.options["reducer"],
            multiplier=self.options["multiplier"],
            memory="mixed" if self.memory == "auto" else self.memory,
        )
        script.steer(m, "engine", engine, _commands)
        adder = self.add_adder(m)
        to_transform, to_add = self.split_operands(m)
        wiring.connect(m, to_transform, engine.i)
        wiring.connect(m, wiring.flipped(self.row), engine.a)

        added = HeldCommand(m, script.play(m, "addends", 1, _addends).o, N // self.lanes)
        m.d.comb += [
            adder.a.valid.eq(added.valid & (to_add.valid | ~added.payload)),
            adder.a.payload.eq(Mux(added.payload, to_add.payload, 0)),
            added.step.eq(fires(adder.a)),
            to_add.ready.eq(added.step & added.payload),
        ]
        wiring.connect(m, engine.o, adder.b)
        return m
