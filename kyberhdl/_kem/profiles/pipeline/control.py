"""The core's protocol around a line that knows only whole encapsulations."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out, connect, flipped

from ...._block import Block
from ...._protocol import Op, Status, command_layout
from ....params import Params
from ....stream import SkidBuffer, Stream, fires, packet, stream_in, stream_out
from ....stream._handshake import link
from ...commands import is_refusal, uses
from .line import VERDICT
from .stages import IN_FLIGHT

# What is owed for a command. One that `runs` has a c and a K in the line, which leave only if its
# input was `good`.
ORDER = data.StructLayout({"runs": 1, "good": 1, "status": Status})


class Entrance(Block):
    """Takes each command and its packets, says at ``order`` what it is owed, and starts the wipe.

    ::

                              ┌──────── no status is owed ────────────────────────┐
                              ▼                                                   │
        reset ─────────────► WIPE ─► CLEAN ─► DECODE ─► SECRET ─► PUBLIC ─► ORDER ─► BUSY
                             ▲  │              │  ▲                           ▲   │
              ZEROIZE: DRAIN ┘  └──────────────│──│───────────────────────────┘   │
                         ▲─────────────────────┘  └────── a further command ──────┘

    SECRET and PUBLIC pass the packets of an ``ENCAPS`` on as ``m`` and ``ek``, and drop those of a
    command that is refused. ``ZEROIZE`` waits in DRAIN until the statuses before it are
    ``answered``.
    """

    cmd: Stream
    i_secret: Stream
    i: Stream
    m: Stream
    ek: Stream
    verdict: Stream
    order: Stream
    answered: Signal
    wipe: Signal

    def __init__(self, params: Params, width: int, wipe_cycles: int) -> None:
        self._params, self._width, self._wipe_cycles = params, width, wipe_cycles
        super().__init__(
            {
                "cmd": stream_in(command_layout()),
                "i_secret": stream_in(packet(width)),
                "i": stream_in(packet(width)),
                "m": stream_out(packet(width)),
                "ek": stream_out(packet(width)),
                "verdict": stream_in(VERDICT),
                "order": stream_out(ORDER),
                "answered": In(1),
                "wipe": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, order = Module(), self.order.payload
        command: Any = Signal.like(self.cmd.payload)
        owed = Signal(range(IN_FLIGHT + 1))
        left = Signal(range(self._wipe_cycles), init=self._wipe_cycles - 1)
        m.d.sync += [owed.eq(owed + fires(self.cmd) - self.answered), left.eq(left.init)]
        with m.If(fires(self.cmd)):
            m.d.sync += command.eq(self.cmd.payload)

        def receive(port: Stream, sink: Stream) -> Value:
            """Returns the condition for the packet's end."""
            link(m, port, sink, when=order.runs)
            m.d.comb += port.ready.eq(sink.ready | ~order.runs)
            return fires(port) & port.payload.last

        with m.FSM(init="WIPE") as fsm:
            with m.State("WIPE"):
                m.d.comb += self.wipe.eq(1)
                m.d.sync += left.eq(left - 1)
                with m.If((left == 0) & (owed == 0)):
                    m.next = "CLEAN"
                with m.Elif(left == 0):
                    m.next = "ORDER"

            with m.State("CLEAN"):
                m.d.comb += self.cmd.ready.eq(1)
                with m.If(self.cmd.valid):
                    m.next = "DECODE"

            with m.State("BUSY"):
                m.d.comb += self.cmd.ready.eq((owed != 0) & (owed != IN_FLIGHT))
                with m.If(fires(self.cmd)):
                    m.next = "DECODE"
                with m.Elif(owed == 0):
                    m.next = "WIPE"

            with m.State("DECODE"):
                m.d.sync += order.runs.eq((command.op == Op.ENCAPS) & (command.k == self._params.k))
                with m.If(uses(command.op, "i_secret")):
                    m.next = "SECRET"
                with m.Elif(uses(command.op, "i")):
                    m.next = "PUBLIC"
                with m.Elif(command.op == Op.ZEROIZE):
                    m.next = "DRAIN"
                with m.Else():
                    m.next = "ORDER"

            with m.State("SECRET"), m.If(receive(self.i_secret, self.m)):
                with m.If(uses(command.op, "i")):
                    m.next = "PUBLIC"
                with m.Else():
                    m.next = "ORDER"

            with m.State("PUBLIC"), m.If(receive(self.i, self.ek)):
                m.next = "ORDER"

            with m.State("DRAIN"), m.If(owed == 1):
                m.next = "WIPE"

            with m.State("ORDER"):
                m.d.comb += [
                    self.order.valid.eq(self.verdict.valid | ~order.runs),
                    self.verdict.ready.eq(self.order.ready & order.runs),
                ]
                with m.If(fires(self.order)):
                    m.next = "BUSY"

        refused = is_refusal(m, self.i_secret, self._width, restart=fsm.ongoing("DECODE"))
        self._judge(m, command.op, refused)
        return m

    def _judge(self, m: Module, op: Value, refused: Value) -> None:
        """``REFUSAL`` is too short for m. So no word of m decides anything but that status."""
        order, verdict = self.order.payload, self.verdict.payload
        m.d.comb += order.good.eq(verdict.as_value().all())
        with m.If(~order.runs):
            m.d.comb += order.status.eq(Mux(op == Op.ZEROIZE, Status.OK, Status.BAD_COMMAND))
        with m.Elif(~verdict.m_fits | ~verdict.ek_fits):
            m.d.comb += order.status.eq(Mux(refused, Status.BAD_RANDOM, Status.BAD_LENGTH))
        with m.Else():
            m.d.comb += order.status.eq(Mux(verdict.reduced, Status.OK, Status.BAD_KEY))


class Exit(Block):
    """For each word of ``order``: gives ``c`` and ``key``, or drops them, and then the status."""

    order: Stream
    c: Stream
    key: Stream
    o: Stream
    o_secret: Stream
    status: Stream

    def __init__(self, width: int) -> None:
        super().__init__(
            {"order": stream_in(ORDER), "status": stream_out(Status)}
            | dict.fromkeys(("c", "key"), stream_in(packet(width)))
            | dict.fromkeys(("o", "o_secret"), stream_out(packet(width)))
        )

    def elaborate(self, platform: Any) -> Module:
        m, order = Module(), self.order.payload
        m.submodules.public = public = SkidBuffer(self.o.payload.shape())
        m.submodules.secret = secret = SkidBuffer(self.o.payload.shape())
        connect(m, public.o, flipped(self.o))
        connect(m, secret.o, flipped(self.o_secret))

        def give(source: Stream, buffer: SkidBuffer) -> Value:
            """Returns the condition for the packet's end. A buffer has zeros between its words."""
            link(m, source, buffer.i, Mux(buffer.i.valid, source.payload, 0), when=order.good)
            m.d.comb += source.ready.eq(buffer.i.ready)
            return fires(source) & source.payload.last

        with m.FSM():
            with m.State("ORDER"), m.If(self.order.valid):
                with m.If(order.runs):
                    m.next = "PUBLIC"
                with m.Else():
                    m.next = "DRAIN"
            with m.State("PUBLIC"), m.If(give(self.c, public)):
                m.next = "SECRET"
            with m.State("SECRET"), m.If(give(self.key, secret)):
                m.next = "DRAIN"
            with m.State("DRAIN"), m.If(~self.o.valid & ~self.o_secret.valid):
                m.d.sync += [self.status.valid.eq(1), self.status.payload.eq(order.status)]
                m.d.comb += self.order.ready.eq(1)
                m.next = "STATUS"
            with m.State("STATUS"), m.If(self.status.ready):
                m.d.sync += self.status.valid.eq(0)
                m.next = "ORDER"
        return m
