"""What makes two copies of a core one ``KEM(lockstep=True)``.

Both get the same input in the same cycle, and must then agree in every cycle::

                   ┌─► copy 0 ─┐
    cmd, i, ... ───┤           ├─► a gate for each output ─► o, o_secret, status
                   └─► copy 1 ─┘        │            ▲
                         │ readies,     │ words      │ the end of a packet,
                         ▼ writes       ▼            │ CORRUPTED
                         any mismatch ─► alarm ─► stand-by
                                           └─► resets both copies, which erases their keys

A mismatch must erase the keys: an attacker who could go on would learn a bit of a secret from each
flip, by whether it mattered.

No one flip in this module does harm either. The gates hold each word three times. A flip in a
mismatch flag or a reset raises the alarm, and nothing reads the stand-by until that has happened.
"""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Fragment, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib.wiring import In, Out

from .._amaranth import memory_writes
from .._block import Block
from .._protocol import INPUTS, OUTPUTS, Status
from ..stream import Stream, fires, has_room, stream_in, stream_out
from ..stream._handshake import link
from .commands import follow_command


def assemble(core: Any, copies: Sequence[Any], platform: Any) -> Module:
    """Put two ``copies``, which have no ``alarm``, behind the ports of ``core``."""
    m, alarm = Module(), core.alarm
    are_idle = Cat(copy.cmd.ready for copy in copies).all()

    had_alarm = Signal()
    resets, fragments = [], []
    m.d.sync += had_alarm.eq(alarm)
    for n, copy in enumerate(copies):
        # Each reset depends on itself, so synthesis can merge neither them nor what they reset.
        resets.append(reset := Signal(name=f"reset_{n}"))
        m.d.sync += reset.eq(alarm & ~had_alarm & ~reset)
        fragments.append(Fragment.get(ResetInserter(reset)(copy), platform))
        m.submodules[f"copy_{n}"] = fragments[-1]

    gates = _connect_outputs(m, core, copies)
    takes = _stand_by(m, core, gates, is_erased=had_alarm & ~Cat(resets).any() & are_idle)
    mismatches = [gate.differs for gate in gates.values()]
    # `alarm` would be a cycle too late to stop the word after one that was dropped.
    m.d.comb += [gate.stop.eq(Cat(alarm, *mismatches).any()) for gate in gates.values()]
    mismatches += [_connect_inputs(m, core, copies, takes), _compare_writes(m, fragments, are_idle)]
    m.d.sync += alarm.eq(Cat(alarm, *mismatches).any())
    return m


class Gate(Block):
    """Passes on the words that both of ``i`` offer, a cycle later. With ``stop``, those of ``own``.

    ``differs`` is high a cycle after the two have disagreed in anything. A word waits in three
    registers, and leaves by their majority. Each is loaded with another function of the two inputs,
    so that synthesis cannot merge them.
    """

    i: list[Stream]
    own: Stream
    o: Stream
    stop: Signal
    differs: Signal

    def __init__(self, payload: Any) -> None:
        super().__init__(
            {"i": stream_in(payload).array(2), "own": stream_in(payload), "o": stream_out(payload)}
            | {"stop": In(1), "differs": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m, (first, second) = Module(), self.i
        are_equal = Value.cast(first.payload) == Value.cast(second.payload)
        m.d.sync += self.differs.eq(~are_equal | (first.valid != second.valid))

        own = Cat(self.own.payload, self.own.valid)
        one, other = (Mux(self.stop, own, Cat(i.payload, i.valid & are_equal)) for i in self.i)
        a, b, c = (Signal(len(own), name=f"held_{n}") for n in range(3))
        with m.If(has_room(self.o)):
            m.d.sync += [a.eq(one), b.eq(other), c.eq(one & other)]
        voted = a & b | b & c | c & a
        m.d.comb += [
            self.o.valid.eq(voted[-1]),
            Value.cast(self.o.payload).eq(Mux(self.o.valid, voted[:-1], 0)),
            *(each.ready.eq(has_room(self.o)) for each in (*self.i, self.own)),
        ]
        return m


def _connect_outputs(m: Module, core: Any, copies: Sequence[Any]) -> dict[str, Gate]:
    """A word waits until the gates of the earlier ports are empty, to keep the copies' order."""
    gates: dict[str, Gate] = {}
    for name in (*OUTPUTS, "status"):
        port = getattr(core, name)
        has_turn = ~Cat(earlier.o.valid for earlier in gates.values()).any()
        m.submodules[f"{name}_gate"] = gates[name] = gate = Gate(port.payload.shape())
        for copy, way in zip(copies, gate.i):
            link(m, getattr(copy, name), way, when=has_turn)
        link(m, gate.o, port)
    return gates


def _connect_inputs(m: Module, core: Any, copies: Sequence[Any], takes: dict[str, Any]) -> Signal:
    """After the alarm the stand-by ``takes`` the input. Returns a flag: the readies differed."""
    disagreements = []
    for name in ("cmd", *INPUTS, *["i_mask"] * core.masked):
        port, (first, second) = getattr(core, name), (getattr(copy, name) for copy in copies)
        # The copies may be idle while their last status still waits in its gate.
        is_open = ~core.status.valid if name == "cmd" else 1
        for way in (first, second):
            m.d.comb += [
                way.valid.eq(port.valid & is_open & ~core.alarm),
                way.payload.eq(port.payload),
            ]
        are_ready = first.ready & second.ready & is_open
        m.d.comb += port.ready.eq(Mux(core.alarm, takes.get(name, 0), are_ready))
        disagreements.append(first.ready != second.ready)
    readies_differ = Signal()
    m.d.sync += readies_differ.eq(Cat(disagreements).any())
    return readies_differ


def _compare_writes(m: Module, fragments: Sequence[Any], are_idle: Value) -> Signal:
    """A flag: the copies have written different words of some memory.

    A wipe that skips a word changes no output, so only this shows it. The first wipe after a reset
    is left out, since an ASIC's sweeps start wherever they powered up.
    """
    pairs = list(zip(*map(memory_writes, fragments), strict=True))
    each_differs = Signal(len(pairs))
    has_started, writes_differ = Signal(), Signal()
    for flag, ((enable, address), (other_enable, other_address)) in zip(each_differs, pairs):
        m.d.sync += flag.eq((enable != other_enable) | enable.any() & (address != other_address))
    with m.If(~has_started):
        m.d.sync += [has_started.eq(are_idle), each_differs.eq(0)]
    m.d.sync += writes_differ.eq(each_differs.any())
    return writes_differ


def _stand_by(m: Module, core: Any, gates: dict[str, Gate], is_erased: Value) -> dict[str, Value]:
    """Follow the ports, to keep the core's rules after the alarm. Returns each input's ``ready``.

    It takes the rest of the input, ends a packet that has begun with a zero word, and answers
    ``CORRUPTED`` to that command and to every later one.
    """
    status = gates["status"]
    is_owed, due = follow_command(m, core)
    unfinished = list(due.values())

    for name in OUTPUTS:
        gate, has_begun = gates[name], Signal(name=f"{name}_has_begun")
        with m.If(fires(gate.o)):
            m.d.sync += has_begun.eq(~gate.o.payload.last)
        m.d.comb += [gate.own.valid.eq(has_begun & ~gate.o.valid), gate.own.payload.last.eq(1)]
        unfinished += [has_begun, gate.o.valid]

    m.d.comb += [
        status.own.valid.eq(is_owed & is_erased & ~Cat(*unfinished, status.o.valid).any()),
        status.own.payload.eq(Status.CORRUPTED),
    ]
    return {"cmd": is_erased & ~is_owed} | due
