"""What every unit has, and how units are wired: by the names of their ports."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from types import SimpleNamespace
from typing import Any

from amaranth import Const, Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..._block import Block
from ...stream import (
    FixedSequence,
    HalfRateBuffer,
    SkidBuffer,
    Stream,
    packet,
    stream_in,
    stream_out,
)
from ..profile import Plan
from ..program.addresses import Channel
from ..program.programs import Program
from ..program.tables import RUN, fitted, sequencer

Entries = Callable[[Program], Iterable[Any]]

REGISTERS_WIPE = 3  # cycles of reset that flush a sponge, or a pipeline without a memory


@dataclass(frozen=True)
class Extent:
    """How far the wiper sweeps a store, in words from address 0."""

    long_lived: int  # the scratch above this may be wiped as soon as `scratch_freed` rises
    scratch: int  # the end of the scratch region
    whole: int  # the end of the first slot's key


class Unit(Block):
    """A part of a core that follows the running program at its own pace, once after each reset.

    Beside its ``ports`` it has ``run``, and a port for each channel that it ``reads`` from the
    store or ``writes`` to it. A port is wired to those of the same name in the other units:
    ``Machine`` lists the names that have a meaning of their own.

    Attributes
    ----------
    wipe_cycles : int
        How long a reset must be held to clear it, in any state.
    brief_wipe_cycles : int
        The same after a command that succeeded, when public data may stay.
    extent : Extent or None
        Set by a unit whose memory the wiper is to sweep.
    guarded_control, guarded_registers : str
        What ``HeldTwice`` is to copy: all that decides where a word is written, which word leaves,
        and where a secret ends in a stream that has public words too.
    """

    run: Any
    extent: Extent | None = None
    guarded_control = ""
    guarded_registers = ""

    def __init__(
        self,
        plan: Plan,
        ports: Mapping[str, wiring.Member],
        *,
        reads: Sequence[Channel] = (),
        writes: Sequence[Channel] = (),
        wipe_cycles: int = REGISTERS_WIPE,
        brief_wipe_cycles: int | None = None,
    ) -> None:
        self.plan, self.reads, self.writes = plan, reads, writes
        self.wipe_cycles = wipe_cycles
        self.brief_wipe_cycles = wipe_cycles if brief_wipe_cycles is None else brief_wipe_cycles
        channels = {each.name: stream_in(word_layout(plan, each)) for each in reads}
        channels |= {each.name: stream_out(plan.word) for each in writes}
        super().__init__({"run": In(RUN), **channels, **ports})

    def play(self, m: Module, name: str, layout: Any, entries: Entries) -> FixedSequence:
        """Add a sequencer that gives out the ``entries`` of the running program, once each.

        ``entries`` is called at elaboration, to make a table for each program. If ``layout`` is a
        list of names, each of those fields gets the width that its largest entry needs.
        """
        tables = {(each.op, each.params.k): list(entries(each)) for each in self.plan.programs}
        layout = fitted(layout, tables) if isinstance(layout, list) else layout
        m.submodules[name] = sequence = sequencer(m, self.run, layout, tables)
        return sequence

    def steer(self, m: Module, name: str, block: Any, entries: Entries) -> Value:
        """Add ``block``, and if it has a ``cmd`` port, feed that with the program's ``entries``.

        Returns the flag that says that the block has taken all its commands.
        """
        m.submodules[name] = block
        if not hasattr(block, "cmd"):
            return Const(1)
        steps = self.play(m, f"{name}_steps", block.cmd.payload.shape(), entries)
        wiring.connect(m, steps.o, block.cmd)
        return steps.finished

    def cut(self, m: Module, name: str, source: Stream, buffer: Any = SkidBuffer) -> Stream:
        """``source``, which in a core with ``extra_registers`` first passes a ``buffer``."""
        if not self.plan.profile.extra_registers:
            return source
        return _behind(m, name, source, buffer)

    def cut_from_port(self, m: Module, name: str, source: Stream) -> Stream:
        """``source``, behind a buffer: no path may run between the store and a port of the core."""
        is_slow = self.plan.width < self.plan.word
        return _behind(m, name, source, HalfRateBuffer if is_slow else SkidBuffer)


def _behind(m: Module, name: str, source: Stream, buffer: Any) -> Stream:
    m.submodules[name] = added = buffer(source.payload.shape())
    wiring.connect(m, source, added.i)
    return added.o


def word_layout(plan: Plan, channel: Channel) -> Any:
    return packet(plan.word) if channel.framed else plan.word


def memory_wipe(depth: int) -> int:
    """The cycles of reset that clear a ``RAM`` or ``FIFO``, if that reset zeroes its input too."""
    return depth + 1


def connect(m: Module, *ends: Any) -> None:
    """Connect each source to the sink that follows it."""
    for source, sink in zip(ends[::2], ends[1::2], strict=True):
        wiring.connect(m, source, sink)


def renamed(interface: Any, **names: str) -> Any:
    """``interface`` for ``wire``, with other names for some of its ports."""
    members: Mapping[str, wiring.Member] = interface.signature.members
    return SimpleNamespace(
        signature=wiring.Signature({names.get(old, old): members[old] for old in members}),
        **{names.get(old, old): getattr(interface, old) for old in members},
    )


def without(interface: Any, name: str) -> Any:
    """``interface`` for ``wire``, less the port of that ``name``."""
    members = {kept: each for kept, each in interface.signature.members.items() if kept != name}
    ports = {kept: getattr(interface, kept) for kept in members}
    return SimpleNamespace(signature=wiring.Signature(members), **ports)


def wire(m: Module, *interfaces: Any, optional: Collection[str] = ()) -> None:
    """Join the ports that have the same name.

    A stream has one source and one sink. A signal goes to all its sinks, and a flag that has
    several sources is high if any of them is. An ``optional`` flag may lack either end.
    """
    ends: dict[str, dict[Any, list[Any]]] = defaultdict(lambda: {In: [], Out: []})
    for interface in interfaces:
        for name, member in interface.signature.members.items():
            ends[name][member.flow].append(getattr(interface, name))
    for name, found in ends.items():
        sources, sinks = found[Out], found[In]
        if name in optional and not (sources and sinks):
            continue
        is_stream = hasattr((sources + sinks)[0], "signature")
        if not sources or not sinks or (is_stream and len(sources + sinks) != 2):
            raise TypeError(f"{name} has {len(sources)} sources and {len(sinks)} sinks")
        if is_stream:
            wiring.connect(m, sources[0], sinks[0])
        else:
            value = reduce(or_, map(Value.cast, sources))
            m.d.comb += [Value.cast(sink).eq(value) for sink in sinks]
