"""What makes several cores one ``KEMPool``.

A core runs one command at a time, and is ``busy`` until the pool has given that command's status. A
set of cores is a mask, with a bit for each::

                 +------------+ --- cmd, i_secret, i --> core 0 -- o --> buffer 0 --> +-----------+
    cmd      --> |            |                                 `- o_secret, status > |           |
    i_secret --> | Dispatcher | -----------------------> core 1 ...                   | Collector |
    i        --> |            |                                                       |           |
                 +------------+ --- order: the cores of each command, in a FIFO ----> +-----------+

A fast core gives its ciphertext row by row, over a third of its ``ENCAPS``. The buffers let it do
so while an earlier command has the port. Secrets are never buffered: they wait in their core.
Every choice here follows from commands and handshakes, and none from data.
Damage that is found here or in any core makes the whole pool ``CORRUPTED``.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from .._block import Block
from .._protocol import INPUTS, OUTPUTS, Op, Status, command_layout, packet_bytes
from ..params import ML_KEM_768
from ..stream import FIFO, Stream, fires, has_room, packet, stream_in, stream_out
from ..stream._handshake import link
from .units.quarantine import Quarantine
from .units.redundancy import HeldTwice

_WITH_A_KEY = (Op.KEYGEN, Op.DECAPS, Op.IMPORT_KEY, Op.EXPORT_KEY)


def core_options(pool: Any) -> list[dict[str, Any]]:
    """The ``ops`` and ``key_slots`` of each core. One that holds no slot can only encapsulate."""
    slots = (len(range(n, pool.key_slots, pool.cores)) for n in range(pool.cores))
    return [
        {"ops": pool.ops if count else {Op.ENCAPS}, "key_slots": max(1, count)}
        for count in slots
        if count or Op.ENCAPS in pool.ops
    ]


def assemble(pool: Any, cores: Sequence[Any]) -> Module:
    """Put ``cores``, which are built with ``core_options``, behind the ports of ``pool``."""
    m = Module()
    ways = len(cores)
    dispatcher, collector = Dispatcher(pool, ways), Collector(pool, ways)
    order = FIFO(ways + 1, depth=max(4, 1 << ceil_log2(ways)))  # each entry has a parity bit
    # Parity guards the entry at the head too. A copy of it would keep its register out of the RAM.
    guards = [HeldTwice(), HeldTwice(r"(?!ram\.r_data).*"), HeldTwice(Collector.GUARDED_CONTROL)]
    m.submodules.dispatcher, m.submodules.order, m.submodules.collector = map(
        HeldTwice.around, guards, (dispatcher, order, collector)
    )
    link(
        m, dispatcher.order, order.i, Cat(dispatcher.order.payload, dispatcher.order.payload.xor())
    )
    link(m, order.o, collector.order)

    bad_parity, corrupted = Signal(), pool._corrupted
    alarms = [*(guard.damaged for guard in guards), *(core._corrupted for core in cores)]
    m.d.sync += [
        bad_parity.eq(order.o.valid & order.o.payload.xor()),
        corrupted.eq(Cat(corrupted, bad_parity, pool._damaged, *alarms).any()),
    ]
    m.d.comb += [each.eq(corrupted) for each in (collector.corrupted, *(c._damaged for c in cores))]

    for owner, ports in ((dispatcher, ("cmd", *INPUTS)), (collector, (*OUTPUTS, "status"))):
        for port in ports:
            wiring.connect(m, wiring.flipped(getattr(pool, port)), getattr(owner, port))
    m.d.comb += [
        dispatcher.ended.eq(Mux(fires(order.o), order.o.payload, 0)),
        dispatcher.wiping.eq(collector.wiping),
        collector.wipe.eq(dispatcher.zeroizes),
    ]

    for n, core in enumerate(cores):
        m.submodules[f"core_{n}"] = core
        given = dispatcher.cmd_to[n]
        # The slot is the last field, so a core with fewer slots takes the low bits.
        m.d.comb += [
            core.cmd.payload.eq(given.payload.as_value()),
            core.cmd.valid.eq(given.valid),
            given.ready.eq(core.cmd.ready),
        ]
        for port in INPUTS:
            wiring.connect(m, getattr(dispatcher, f"{port}_to")[n], getattr(core, port))
        for port in (*OUTPUTS, "status"):
            wiring.connect(m, getattr(core, port), getattr(collector, f"{port}_from")[n])
    if pool.masked:
        m.submodules.dealer = dealer = Dealer(pool.width, len(cores))
        wiring.connect(m, wiring.flipped(pool.i_mask), dealer.i)
        for way, core in zip(dealer.o, cores):
            wiring.connect(m, way, core.i_mask)
    return m


class Dispatcher(Block):
    """Give each command and its packets to a core, and say which at ``order``.

    A command waits until a core that may run it is free, and until the packets of the command
    before it have ended. ``ended`` names the cores whose status has been taken. When no core is
    busy, ``cmd.ready`` stays low until every wipe has ended.

    ``ENCAPS`` goes to the first free core after the one that ran the last ``ENCAPS``. So a self
    test reaches every core of an idle pool by sending as many of them as there are cores.
    """

    cmd: Stream
    i_secret: Stream
    i: Stream
    cmd_to: list[Stream]
    order: Stream
    ended: Signal
    wiping: Signal
    zeroizes: Signal

    def __init__(self, pool: Any, ways: int) -> None:
        self._key_slots, self._ways = pool.key_slots, ways
        payloads = dict.fromkeys(INPUTS, packet(pool.width)) | {
            "cmd": command_layout(pool.key_slots)
        }
        super().__init__(
            {port: stream_in(payload) for port, payload in payloads.items()}
            | {f"{port}_to": stream_out(payload).array(ways) for port, payload in payloads.items()}
            | {"order": stream_out(ways), "ended": In(ways), "wiping": In(1), "zeroizes": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        command: Any = Signal.like(self.cmd.payload)
        allowed, busy, free = (Signal(self._ways, name=n) for n in ("allowed", "busy", "free"))
        chosen, to_all = self.order.payload, Signal()
        served = Signal(self._ways)  # the core that ran the last ENCAPS, and those below it
        feeding = {port: self._feed(m, port) for port in INPUTS}
        ready = Cat(way.ready for way in self.cmd_to)

        m.d.sync += [busy.eq(busy & ~self.ended), free.eq(ready & ~busy)]
        with m.FSM():
            with m.State("IDLE"):
                m.d.comb += self.cmd.ready.eq(busy.any() | ready.all() & ~self.wiping)
                with m.If(fires(self.cmd)):
                    m.d.sync += command.eq(self.cmd.payload)
                    m.next = "PLACE"

            with m.State("PLACE"):
                m.d.sync += to_all.eq(command.op == Op.ZEROIZE)
                self._place(m, command, allowed)
                m.next = "WAIT"

            with m.State("WAIT"):
                m.d.sync += chosen.eq(Mux(to_all, allowed, _next_in_turn(free & allowed, served)))
                can_start = Mux(to_all, free.all(), (free & allowed).any())
                with m.If(can_start & ~Cat(*feeding.values()).any()):
                    m.next = "START"

            # A free core is ready, and the FIFO has a place for each core, so neither can stall.
            with m.State("START"):
                m.d.comb += [way.valid.eq(bit) for way, bit in zip(self.cmd_to, chosen)]
                m.d.comb += [self.order.valid.eq(1), self.zeroizes.eq(to_all)]
                m.d.sync += busy.eq(busy & ~self.ended | chosen)
                with m.If(command.op == Op.ENCAPS):
                    m.d.sync += served.eq(chosen | chosen - 1)
                for port, mask in feeding.items():
                    ops = (op for op in Op if port in packet_bytes(op, ML_KEM_768))
                    m.d.sync += mask.eq(Mux(command.op.matches(*ops), chosen, 0))
                m.next = "IDLE"

        m.d.comb += [way.payload.eq(command) for way in self.cmd_to]
        return m

    def _place(self, m: Module, command: Any, allowed: Signal) -> None:
        """Find the cores that may run ``command``, and renumber its slot for them."""
        m.d.sync += [allowed.eq(-1), command.slot.eq(0)]
        with m.If(command.slot >= self._key_slots):
            m.d.sync += command.k.eq(0)  # which any core refuses
        for slot in range(self._key_slots):
            with m.If(command.op.matches(*_WITH_A_KEY) & (command.slot == slot)):
                place, core = divmod(slot, self._ways)
                m.d.sync += [allowed.eq(1 << core), command.slot.eq(place)]

    def _feed(self, m: Module, name: str) -> Signal:
        """Pass one packet to the core in the returned mask, and then clear that mask.

        The other cores see zeros.
        """
        port, ways = getattr(self, name), getattr(self, f"{name}_to")
        mask = Signal(self._ways, name=f"{name}_feeds")
        for way, bit in zip(ways, mask):
            with m.If(bit):
                m.d.comb += [way.valid.eq(port.valid), way.payload.eq(port.payload)]
        m.d.comb += port.ready.eq((Cat(way.ready for way in ways) & mask).any())
        with m.If(fires(port) & port.payload.last):
            m.d.sync += mask.eq(0)
        return mask


class Collector(Block):
    """Pass on the packets and the status of the oldest command, whose cores ``order`` names.

    After a reset or ``wipe``, the buffers are cleared. ``wiping`` is then high, and no status
    passes. Secrets pass a ``Quarantine``, since a flip here could give a command another's key.
    """

    GUARDED_CONTROL = rf"(?!buffer_){Quarantine.GUARDED_CONTROL}"

    order: Stream
    o: Stream
    o_secret: Stream
    status: Stream
    o_from: list[Stream]
    o_secret_from: list[Stream]
    status_from: list[Stream]
    corrupted: Signal
    wipe: Signal
    wiping: Signal

    def __init__(self, pool: Any, ways: int) -> None:
        self._pool = pool
        payloads = dict.fromkeys(OUTPUTS, packet(pool.width)) | {"status": Status}
        super().__init__(
            {port: stream_out(payload) for port, payload in payloads.items()}
            | {f"{port}_from": stream_in(payload).array(ways) for port, payload in payloads.items()}
            | {"order": stream_in(ways), "wipe": In(1), "wiping": Out(1, init=1)}
            | {"corrupted": In(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        buffers = self._buffers(m)
        oldest = Signal.like(self.order.payload)
        m.d.comb += oldest.eq(Mux(self.order.valid, self.order.payload, 0))
        _gather(m, oldest, [buffer.o for buffer in buffers], self.o)
        quarantine: Any = Quarantine({"o_secret": self.o_secret.payload.shape()})
        m.submodules.quarantine = quarantine
        _gather(m, oldest, self.o_secret_from, quarantine.o_secret_offered)
        wiring.connect(m, quarantine.o_secret, wiring.flipped(self.o_secret))
        m.d.comb += quarantine.corrupted.eq(self.corrupted)

        # ZEROIZE has a status in every core. They are all OK, and go as one.
        done = Cat(
            status.valid & ~buffer.o.valid & (buffer.level == 0)
            for status, buffer in zip(self.status_from, buffers)
        )
        with m.If(fires(self.status)):
            m.d.comb += self.order.ready.eq(1)
            m.d.comb += [way.ready.eq(bit) for way, bit in zip(self.status_from, oldest)]
            m.d.sync += self.status.valid.eq(0)
        with m.Elif(~self.status.valid):
            has_ended = self.order.valid & (done | ~oldest).all() & ~quarantine.sending
            with m.If(has_ended & ~self.wiping):
                status = Mux(
                    self.corrupted, Status.CORRUPTED, _payload_of(oldest, self.status_from)
                )
                m.d.sync += [self.status.valid.eq(1), self.status.payload.eq(status)]
        return m

    def _buffers(self, m: Module) -> list[FIFO]:
        pool, buffers = self._pool, []
        longest = max(pool.params[-1].ek_bytes, pool.params[-1].ciphertext_bytes)
        depth = 1 << ceil_log2(8 * longest // pool.width)
        for n, source in enumerate(self.o_from):
            buffers.append(buffer := FIFO(packet(pool.width), depth=depth, memory=pool.memory))
            m.submodules[f"buffer_{n}"] = ResetInserter(self.wiping)(buffer)
            wiring.connect(m, wiring.flipped(source), buffer.i)

        # A held reset fills a FIFO with what is at its input, which an idle core keeps at zero.
        # Each sweep starts a cycle late, and a core's port may take another to be cleared.
        left = Signal(range(depth + 2), init=depth + 1)
        m.d.sync += self.wiping.eq(self.wipe | (left != 0))
        with m.If(self.wipe):
            m.d.sync += left.eq(left.init)
        with m.Elif(left != 0):
            m.d.sync += left.eq(left - 1)
        return buffers


class Dealer(Block):
    """Give each word from ``i`` to one of the ``ways`` outputs that has room, to each in turn.

    An output that always has room gets at least one word in every ``ways``, and all of them if it
    is the only one. No word goes to two outputs, or stays once it has been taken.
    """

    i: Stream
    o: list[Stream]

    def __init__(self, width: int, ways: int) -> None:
        super().__init__({"i": stream_in(width), "o": stream_out(width).array(ways)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        waiting = Cat(has_room(way) for way in self.o)
        served = Signal(len(self.o))  # the output that had the last word, and those below it
        chosen = Signal(len(self.o))
        m.d.comb += [chosen.eq(_next_in_turn(waiting, served)), self.i.ready.eq(waiting.any())]
        with m.If(fires(self.i)):
            m.d.sync += served.eq(chosen | chosen - 1)
        for way, bit in zip(self.o, chosen):
            with m.If(has_room(way)):
                gets = bit & self.i.valid
                m.d.sync += [way.valid.eq(gets), way.payload.eq(Mux(gets, self.i.payload, 0))]
        return m


def _next_in_turn(waiting: Value, served: Value) -> Value:
    """Round robin: the lowest bit of ``waiting`` that is not ``served``, or else its lowest."""
    rest = waiting & ~served
    mask = Mux(rest.any(), rest, waiting)
    return Cat(mask[n] & ~mask[:n].any() for n in range(len(mask)))


def _payload_of(mask: Value, ways: Sequence[Stream]) -> Value:
    """What the ports in ``mask`` offer, or zero."""
    offered = (Mux(bit & way.valid, Value.cast(way.payload), 0) for way, bit in zip(ways, mask))
    return reduce(or_, offered)


def _gather(m: Module, mask: Value, ways: Sequence[Stream], port: Stream) -> None:
    m.d.comb += [
        port.valid.eq((Cat(way.valid for way in ways) & mask).any()),
        port.payload.eq(_payload_of(mask, ways)),
    ]
    m.d.comb += [way.ready.eq(port.ready & bit) for way, bit in zip(ways, mask)]
