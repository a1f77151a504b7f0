"""The units that run a program, wired together."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..._block import Block
from ...stream import packet, stream_in, stream_out
from ...stream._delay import copy_of_reset
from ..profile import Plan
from ..program.tables import RUN
from .redundancy import HeldTwice
from .unit import Unit, wire, without
from .wiper import WIPE, Wiper


class Machine(Block):
    """A profile's units and their wiper. It runs a program once, and again after each wipe.

    Units reach the front end and the wiper through ports with these names:

    =================  ===  ================================================================
    ``received``       In   the words of the input packets, with no ``last``
    ``accepted``       In   all input packets had the right length, so output may begin
    ``o``              Out  words for that port, or for ``o_secret``: one of them at a time
    ``sending``        In   a cycle late: some of those words have not left the core yet
    ``i_mask``         In   the core's own port, in a masked core
    ``busy``           Out  high from reset until the unit has done its part of the program
    ``malformed``      Out  pulsed when a check of the key fails
    ``bad_key``        In   a check of the key has failed, so no more output may leave
    ``bad_random``     Out  high until reset if the masks are refused, none of which was used
    ``damaged``        Out  pulsed, from a register, within three cycles of a flip that it finds
    ``slot``           In   the slot whose key the store reads and writes
    ``sweep``          In   write zero to this word of the store, unless ``writing`` is high
    ``zeroizing``      In   high in the wipe of ``ZEROIZE``, and in that of the core's reset
    ``writing``        Out  the store's write port is in use
    ``scratch_freed``  Out  the scratch above ``Extent.long_lived`` will not be read again
    =================  ===  ================================================================
    """

    run: Any
    finished: Signal
    bad_key: Signal

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(
            {
                "run": In(RUN),
                "chosen_slot": In(range(plan.key_slots)),
                "received": stream_in(plan.secret_width),
                "accepted": In(1),
                "sending": In(1),
                "o": stream_out(packet(plan.width)),
                "o_secret": stream_out(packet(plan.secret_width)),
                "finished": Out(1),
                "bad_key": Out(1),
                "bad_random": Out(1),
                "damaged": Out(1),
                "wipe": In(WIPE),
                "wiping": Out(1, init=1),
            }
            | ({"i_mask": stream_in(plan.width)} if plan.profile.masked else {})
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        units = self._plan.profile.units(self._plan)
        [extent] = {unit.extent for unit in units.values() if unit.extent}
        wiper = Wiper(
            extent,
            cycles=max(unit.wipe_cycles for unit in units.values()),
            brief_cycles=max(unit.brief_wipe_cycles for unit in units.values()),
            key_slots=self._plan.key_slots,
        )
        outcome, guards = _Outcome(), [HeldTwice(), HeldTwice("finished")]
        m.submodules.wiper, m.submodules.outcome = map(HeldTwice.around, guards, (wiper, outcome))

        copies, wired = [], []
        for name, unit in units.items():
            reset = copy_of_reset(m, wiper.wiping_next, name=name)
            m.d.comb += unit.run.eq(self._copy_of_run(m, name, reset))
            if _is_guarded(unit):
                guards.append(guard := HeldTwice(unit.guarded_control, unit.guarded_registers))
                m.submodules[name] = guard.around(unit, reset)
            else:
                m.submodules[name] = ResetInserter(reset)(unit)
            copies.append(Cat(reset, unit.run))
            wired.append(without(unit, "run"))

        # A unit that was reset alone, or ran another program, would not notice by itself.
        expected = Cat(wiper.wiping, self._copy_of_run(m, "expected", wiper.wiping))
        astray = Signal(len(copies))
        check: Any = HeldTwice.signature.create(path=("copies",))
        m.d.sync += [
            astray.eq(Cat(copy != expected for copy in copies)),
            check.damaged.eq(astray.any()),
        ]
        parts = (without(wiring.flipped(self), "run"), wiper, outcome, *wired, *guards, check)
        wire(m, *parts, optional={"bad_random", "zeroizing", "sending"})
        return m

    def _copy_of_run(self, m: Module, name: str, reset: Signal) -> Value:
        """``run``, a cycle later, for one unit: one net to all tables would limit the clock."""
        copy = Signal(RUN.size, name=f"{name}_run")
        m.d.sync += copy.eq(Mux(reset, 0, self.run))
        return copy


def _is_guarded(unit: Unit) -> bool:
    return bool(unit.guarded_control or unit.guarded_registers)


class _Outcome(Block):
    """Is ``finished`` once no unit is ``busy``, and remembers that a key was ``malformed``."""

    busy: Signal
    malformed: Signal
    wiping_next: Signal
    finished: Signal
    bad_key: Signal

    def __init__(self) -> None:
        inputs = dict.fromkeys(("busy", "malformed", "wiping_next"), In(1))
        super().__init__(inputs | {"finished": Out(1), "bad_key": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.sync += [self.finished.eq(~self.busy), self.bad_key.eq(self.bad_key | self.malformed)]
        with m.If(self.wiping_next):
            m.d.sync += [self.finished.eq(0), self.bad_key.eq(0)]
        return m
