"""The memory that holds every key, packet, seed and noise polynomial, and its write side."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...memory import RAM
from ...stream import FixedSequence, Stream, fires, stream_in, stream_out
from ...stream._choice import select
from ..profile import Plan
from ..program.addresses import AddressMap, Channel
from ..program.steps import Region
from .parity import parity_alarm, stored_width, with_parity
from .unit import Extent, Unit, word_layout
from .wiper import sweep_layout


class Store(Unit, ABC):
    """Serves the channels of some ``units``, at the addresses that the running program gives.

    The channels of earlier units have priority. Writers share one port, a word at a time, and each
    counts the chunks that it has written. A read waits until its writer's count has passed the
    chunk that it wants, so a reader can follow one chunk behind a writer.

    Subclasses do the reading, into queues. A queue serves one channel, or several in turn.

    Every word has parity bits, which are checked when it is read. The control of all writes is held
    twice, and so is that of the reads into a queue with a ``guarded`` channel.
    """

    guarded_registers = r"slot_offset|w_en|w_addr|swept|sweeps"

    slot: Signal
    sweep: Any
    writing: Signal
    scratch_freed: Signal
    busy: Signal
    damaged: Signal
    extent: Any

    def __init__(self, plan: Plan, units: Iterable[Unit], *, wipe_cycles: int) -> None:
        units = list(units)
        readers = [channel for unit in units for channel in unit.reads]
        self._writers = [channel for unit in units for channel in unit.writes]
        self._queues = {
            owner.name: [owner, *(each for each in readers if each.queue == owner.name)]
            for owner in readers
            if owner.queue is None
        }
        self._guarded_queues = {each.queue or each.name for each in readers if each.guarded}
        unguarded = [name for name in self._queues if name not in self._guarded_queues]
        self.guarded_control = rf"(?!parity_errors|read_({'|'.join(unguarded)})[._]).*"

        self._addresses = addresses = AddressMap(plan.programs)
        # The three regions are followed by the keys of the further slots.
        self._chunks = addresses.end + (plan.key_slots - 1) * addresses.size[Region.KEY]
        chunks = (addresses.long_lived(readers), addresses.size[Region.SCRATCH], addresses.end)
        self.extent = Extent(*(count * plan.burst for count in chunks))
        self._count = range(self._most_chunks(plan, readers) + 1)

        ports = {each.name: stream_out(word_layout(plan, each)) for each in readers}
        ports |= {each.name: stream_in(plan.word) for each in self._writers}
        ports |= {"slot": In(range(plan.key_slots)), "sweep": In(sweep_layout(self.extent))}
        ports |= dict.fromkeys(("writing", "scratch_freed", "busy", "damaged"), Out(1))
        super().__init__(plan, ports, wipe_cycles=wipe_cycles)

    def _most_chunks(self, plan: Plan, readers: Sequence[Channel]) -> int:
        """The most chunks that any channel moves in one program."""
        sizes = (
            sum(span.size for step in program.steps for span in channel.spans(step))
            for program in plan.programs
            for channel in (*readers, *self._writers)
        )
        return max(sizes, default=0)

    @abstractmethod
    def elaborate(self, platform: Any) -> Module: ...

    def _new_ram(self) -> RAM:
        width, depth = stored_width(self.plan.word), self._chunks * self.plan.burst
        return RAM(width, depth=depth, memory=self.plan.memory, wipe=False)

    def _slot_offset(self, m: Module) -> Value:
        """The chunks from the first slot's key to that of the chosen slot."""
        slots, size = self.plan.key_slots, self._addresses.size[Region.KEY]
        slot_offset = Signal(range((slots - 1) * size + 1), reset_less=True)
        m.d.sync += slot_offset.eq(select(self.slot, [n * size for n in range(slots)]))
        return slot_offset

    def _fetch(self, m: Module, ram: RAM, is_wanted: Value) -> tuple[Value, Signal]:
        """The data of ``r_data``, a read later, and the alarm for its parity if it ``is_wanted``.

        A block RAM leaves no time for logic before this register.
        """
        fetched = Signal.like(ram.r_data, name="fetched")
        with m.If(ram.r_en):
            m.d.sync += fetched.eq(ram.r_data)
        return fetched[: self.plan.word], parity_alarm(m, fetched, is_wanted)

    def _write_port(self, m: Module, rams: Sequence[RAM], slot_offset: Value) -> tuple[Any, Signal]:
        """Returns the registers for a write's address and word, which go with ``writing``.

        The write reaches the ``rams`` a cycle later, with its parity and in its slot. In a cycle
        with no write, the sweep has the port. It runs during a reset, so its registers have none.
        """
        burst, key = self.plan.burst, self._addresses.base[Region.KEY]
        chunk = range(self.extent.whole // burst)
        layout = data.StructLayout({"word": range(burst), "chunk": chunk, "resident": 1})
        address = Signal(layout)
        stored = Signal(self.plan.word)
        swept = Signal(layout, reset_less=True)
        sweeps = Signal(reset_less=True)
        with m.If(~self.writing):
            m.d.sync += [
                sweeps.eq(self.sweep.valid),
                Cat(swept.word, swept.chunk).eq(self.sweep.address),
                swept.resident.eq(self.sweep.address >= key * burst),
            ]

        w_en = Signal(reset_less=True)
        w_addr = Signal(len(rams[0].w_addr), reset_less=True)
        w_data = Signal(len(rams[0].w_data), reset_less=True)
        chosen: Any = layout(Mux(self.writing, address, swept))
        m.d.sync += [
            stored.eq(0),
            w_en.eq(self.writing | sweeps),
            w_addr.eq(Cat(chosen.word, chosen.chunk + Mux(chosen.resident, slot_offset, 0))),
            w_data.eq(with_parity(stored, self.writing)),
        ]
        for ram in rams:
            m.d.comb += [ram.w_en.eq(w_en), ram.w_addr.eq(w_addr), ram.w_data.eq(w_data)]
        return address, stored

    def _write(self, m: Module, rams: Sequence[RAM], slot_offset: Value) -> list[Signal]:
        """Write the same to all ``rams``. Returns each writer's count of chunks."""
        burst, chunk = self.plan.burst, range(self._addresses.end)
        layout = data.StructLayout({"start": chunk, "final": chunk})
        address, stored = self._write_port(m, rams, slot_offset)

        progress: list[Signal] = []
        writers_done = Signal(len(self._writers))
        port_taken: Value = Const(0)
        for writer, done in zip(self._writers, writers_done):
            name, port = f"write_{writer.name}", getattr(self, writer.name)
            runs = self.play(m, name, layout, partial(self._addresses.write_runs, writer=writer))
            active = Signal(name=f"{name}_active")
            at, final = Signal(chunk, name=f"{name}_at"), Signal(chunk, name=f"{name}_final")
            word = Signal(range(burst), name=f"{name}_word")
            ending = Signal(name=f"{name}_ending")  # the next word is the last of the run
            progress.append(written := Signal(self._count, name=f"{name}_chunks"))

            m.d.comb += port.ready.eq(active & ~port_taken)
            next_run = ~active | ending & fires(port)
            # The table steps a cycle late, which is in time for a run of two words.
            m.d.sync += [runs.o.ready.eq(next_run & runs.o.valid), done.eq(runs.finished & ~active)]
            with m.If(active & port.valid & ~port_taken):
                m.d.sync += [
                    stored.eq(port.payload),
                    address.eq(Cat(word, at, at >= self._addresses.base[Region.KEY])),
                    word.eq(word + 1),
                    ending.eq((at == final) & (word == burst - 2)),
                ]
                with m.If(word.all()):
                    m.d.sync += [at.eq(at + 1), written.eq(written + 1)]
            with m.If(next_run):
                m.d.sync += [
                    active.eq(runs.o.valid),
                    at.eq(runs.o.payload.start),
                    final.eq(runs.o.payload.final),
                ]
            port_taken = port_taken | active & port.valid
        m.d.sync += self.writing.eq(port_taken)
        m.d.comb += self.busy.eq(~writers_done.all())
        return progress

    def _read_runs(self, m: Module, queue: str, idle_chunks: int = 0) -> FixedSequence:
        """The table of ``AddressMap.read_runs`` for a queue."""
        layout = data.StructLayout(
            {"start": range(self._addresses.end), "extra_chunks": self._count}
            | {"writer": range(len(self._writers) + 1), "after": self._count}
            | {"reader": range(len(self._queues[queue])), "background": 1, "last": 1}
            | {"resident": 1}
        )
        options = {
            "readers": self._queues[queue],
            "writers": self._writers,
            "idle_chunks": idle_chunks,
        }
        return self.play(m, f"read_{queue}", layout, partial(self._addresses.read_runs, **options))

    def _queued(self, queue: str) -> data.StructLayout:
        """The layout of a word in a queue, with the number of the reader that it is for."""
        readers = range(len(self._queues[queue]))
        return data.StructLayout({"data": self.plan.word, "last": 1, "reader": readers})

    def _deliver(self, m: Module, words: Stream, readers: Sequence[Stream]) -> None:
        """Hand each of a queue's ``words`` to its reader."""
        word = words.payload
        m.d.comb += words.ready.eq(select(word.reader, [port.ready for port in readers]))
        for n, port in enumerate(readers):
            m.d.comb += [
                port.valid.eq(words.valid & (word.reader == n)),
                port.payload.eq(Cat(word.data, word.last)),
            ]
