"""Every private name of Amaranth that the package uses. A new Amaranth can break only this file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from amaranth import Elaboratable, Signal
from amaranth.hdl._ast import Assign as Assign
from amaranth.hdl._ast import Switch as Switch
from amaranth.hdl._ast import _StatementList
from amaranth.hdl._ir import PortDirection as PortDirection
from amaranth.hdl._mem import MemoryInstance
from amaranth.hdl._xfrm import FragmentTransformer as FragmentTransformer
from amaranth.hdl._xfrm import (
    LHSMaskCollector,  # pyright: ignore[reportAttributeAccessIssue]
    ValueTransformer,
)
from amaranth.sim import Simulator
from amaranth.sim.pysim import PySimEngine

# Attributes that say where and when an object was made, and have no bearing on what it does.
BOOKKEEPING = {
    "duid",
    "_DUID__next_uid",
    "src_loc",
    "_MustUse__context",
    "_MustUse__silence",
    "_MustUse__used",
}


class QuietIfUnused:
    """A base class that turns off the warning about an elaboratable that is never elaborated."""

    _MustUse__silence = True


def warn_if_unused(elaboratable: Any, *, unless_made_in: Path) -> None:
    """Turn that warning on again, unless code in the given folder made ``elaboratable``."""
    creator = Path(vars(elaboratable)["_MustUse__context"]["filename"])
    elaboratable._MustUse__silence = creator.is_relative_to(unless_made_in)


def ecp5_packages() -> list[str]:
    """The packages whose name to nextpnr Amaranth knows."""
    from amaranth.vendor import LatticePlatform  # slow to import, and only builds need it

    return list(vars(LatticePlatform)["_nextpnr_package_options"])


def allow_unused(thing: object) -> None:
    """Do not warn that ``thing`` is never elaborated."""
    if isinstance(thing, Elaboratable):
        vars(thing)["_MustUse__silence"] = True


def origins(fragment: Any) -> list[Any]:
    """What was elaborated into ``fragment``, without wrappers such as ``ResetInserter``'s."""
    return [each for each in fragment.origins or () if "_elaboratable_" not in vars(each)]


def memory_writes(fragment: Any) -> Iterator[tuple[Any, Any]]:
    """The enable and the address of each write port of each memory in ``fragment``."""
    if isinstance(fragment, MemoryInstance):
        yield from ((port._en, port._addr) for port in vars(fragment)["_write_ports"])
    for inner, *_ in vars(fragment)["subfragments"]:
        yield from memory_writes(inner)


def registers_of(fragment: Any, domain: str = "sync") -> list[tuple[Signal, int]]:
    """Those that ``fragment`` itself loads in that ``domain``, with masks of those bits."""
    collector = LHSMaskCollector()
    collector.visit_stmt(fragment.statements.get(domain, _StatementList()))
    return list(collector.lhs.items())


def assign_alike(fragment: Any, copies: Sequence[tuple[Signal, Signal, Signal | None]]) -> None:
    """Whatever loads one of these registers is to load its copy too, and clear its flag."""
    twins = {id(register): (copy, flag) for register, copy, flag in copies}

    class ToCopies(ValueTransformer):
        def on_Signal(self, value: Any) -> Any:
            return twins[id(value)][0] if id(value) in twins else value

    def doubled(statements: Iterable[Any]) -> Iterator[Any]:
        for each in statements:
            if hasattr(each, "cases"):  # a Switch
                cases = [(key, list(doubled(body)), at) for key, body, at in each.cases]
                yield Switch(each.test, cases, src_loc=each.src_loc)
                continue
            yield each
            if found := [twins[id(lhs)] for lhs in each._lhs_signals() if id(lhs) in twins]:
                yield ToCopies().on_value(each.lhs).eq(each.rhs)
                yield from (flag.eq(0) for _, flag in found if flag is not None)

    if twins:
        fragment.statements["sync"] = _StatementList(doubled(fragment.statements["sync"]))


def design_of(simulator: Any) -> Any:
    """The prepared design that a ``Simulator`` runs."""
    return simulator._design


class SteppedSimulator:
    """Amaranth's simulator without time: the caller sets the clocks, as it sets any other input.

    ``get`` and ``set`` are those of a test bench's context, and ``design`` is the prepared design.
    """

    get: Callable[[Any], Any]
    set: Callable[[Any, int], None]

    def __init__(self, top: Any) -> None:
        self._simulator: Any = Simulator(top)
        self.design = design_of(self._simulator)
        self._start()

    def power_up(self) -> None:
        """Start anew, also after an exception has left a step half done."""
        self._simulator._engine = PySimEngine(self.design)
        self._simulator.reset()
        self._start()

    def reader(self, signals: Iterable[Any]) -> Callable[[], list[int]]:
        """A function that gives the bits of ``signals``, far faster than ``get`` would."""
        state = self._simulator._engine.state
        slots = [(state.slots[state.get_signal(each)], 2 ** len(each) - 1) for each in signals]
        return lambda: [slot.curr & mask for slot, mask in slots]

    def state(self) -> list[tuple[str, object]]:
        """The name and the value of every signal, and the words of every memory."""
        return [
            (slot.signal.name, slot.curr) if hasattr(slot, "signal") else ("a memory", slot.data)
            for slot in self._simulator._engine.state.slots
        ]

    def _start(self) -> None:
        async def keep_context(context: Any) -> None:
            self.get, self.set = context.get, context.set

        self._simulator.add_testbench(keep_context)
        self._simulator.advance()
