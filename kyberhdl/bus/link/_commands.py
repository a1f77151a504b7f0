"""From the content of a request to the core's ports, and from those to the content of a reply.

The ``Feeder`` and the ``Answerer`` each serve one request, and are then ``done`` until a reset.
They hold a word in a plain register: unlike a gearbox, that lets the core's handshakes reach only a
flip-flop or two.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ..._block import Block
from ..._kem.commands import uses
from ..._protocol import INPUTS, OUTPUTS, CoreDescription, Status, command_layout
from ...stream import Stream, fires, packet, stream_in, stream_out
from ...stream._handshake import link
from ._format import DESCRIBE, HEADER, TAG_BYTES, Refusal, encode_description

_TAGGED = data.StructLayout({"tag": 8 * TAG_BYTES, **HEADER.members})
# What the reply must know of its request: whether it `runs` on the core, and with which ports, or
# `describes` the core. Any other request is answered with `code` alone.
_JOB = data.StructLayout(
    {"tag": 8 * TAG_BYTES, "runs": 1, "describes": 1, "code": 8}
    | dict.fromkeys(INPUTS + OUTPUTS, 1)
)


def _count_to(m: Module, count: Signal, total: int, then: str) -> None:
    m.d.sync += count.eq(count + 1)
    with m.If(count == total - 1):
        m.d.sync += count.eq(0)
        m.next = then


class Feeder(Block):
    """Give the core the command and the packets of a ``request``, and say what ``job`` it was.

    The core gets exactly the packets that the op takes, so no request can put it out of step. Any
    other packet is dropped. One that is empty, or ends in part of a word, is padded with zeros to
    an odd number of words: the core then refuses it, since every good packet has an even number.

    With ``wants_masks``, the bytes after the header go to ``masks`` for as long as that is ready.
    A request that ends among them is answered ``BAD_LENGTH``, and does not run.
    """

    request: Stream
    masks: Stream
    cmd: Stream
    i_secret: Stream
    i: Stream
    intact: Signal
    failed: Signal
    job: Any
    busy: Signal
    done: Signal

    def __init__(self, core: CoreDescription, *, wants_masks: bool = False) -> None:
        self._core, self._wants_masks = core, wants_masks
        super().__init__(
            {
                "request": stream_in(packet(8)),
                **({"masks": stream_out(8)} if wants_masks else {}),
                "cmd": stream_out(command_layout(core.key_slots)),
                **dict.fromkeys(INPUTS, stream_out(packet(core.width))),
                **dict.fromkeys(("intact", "failed"), In(1)),
                "job": Out(_JOB),
                **dict.fromkeys(("busy", "done"), Out(1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        request, job, byte = self.request, self.job, self.request.payload.data
        header: Any = Signal(_TAGGED)
        word, count = Signal(self._core.width), Signal(4)
        # `ended`: the request has no more bytes. `exhausted`: the current packet has no more.
        ended, exhausted, secret = Signal(), Signal(), Signal(init=1)
        padded, odd = Signal(), Signal()  # odd: the number of the packet's words so far
        last = exhausted & ~(padded & odd)
        ports = [getattr(self, name) for name in INPUTS]

        m.d.sync += exhausted.eq(ended | secret & (header.secret_bytes == 0))
        with m.If(fires(request)):
            m.d.sync += [ended.eq(request.payload.last), self.busy.eq(1)]
        for port in (self.cmd, *ports):
            with m.If(port.ready):
                m.d.sync += port.valid.eq(0)
        m.d.comb += [port.payload.eq(Mux(port.valid, Cat(word, last), 0)) for port in ports]
        m.d.comb += job.tag.eq(header.tag)

        with m.FSM():
            with m.State("START"), m.If(request.valid):
                m.d.sync += job.runs.eq(self.intact & ~self.failed)
                with m.If(~self.intact):
                    m.d.sync += job.code.eq(Refusal.DAMAGED)
                with m.Elif(self.failed):
                    m.d.sync += job.code.eq(Refusal.SELF_TEST_FAILED)
                m.next = "HEADER"
            with m.State("HEADER"):
                m.d.comb += request.ready.eq(1)
                with m.If(request.valid):
                    m.d.sync += header.eq(Cat(header.as_value()[8:], byte))
                    _count_to(m, count, _TAGGED.size // 8, "CLASSIFY")
            with m.State("CLASSIFY"):
                with m.If(job.runs & (header.op == DESCRIBE)):
                    m.d.sync += [job.runs.eq(0), job.describes.eq(1)]
                self._narrow(m, header)
                m.next = "MASKS" if self._wants_masks else "COMMAND"
            if self._wants_masks:
                with m.State("MASKS"):
                    with m.If(~job.runs | ~self.masks.ready):
                        m.next = "COMMAND"
                    with m.Elif(ended):
                        m.d.sync += [job.runs.eq(0), job.code.eq(Status.BAD_LENGTH)]
                    with m.Else():
                        link(m, request, self.masks, byte)
            with m.State("COMMAND"):
                m.d.sync += self.cmd.valid.eq(job.runs)
                for name in INPUTS + OUTPUTS:
                    m.d.sync += job[name].eq(job.runs & uses(self.cmd.payload.op, name))
                m.next = "WAIT"
            with m.State("WAIT"), m.If(~self.cmd.valid):
                m.next = "BYTE"
            with m.State("BYTE"):
                m.d.comb += request.ready.eq(~exhausted)
                with m.If(request.valid | exhausted):
                    m.d.sync += [
                        word.eq(Cat(word[8:], Mux(exhausted, 0, byte))),
                        padded.eq(exhausted),
                    ]
                    with m.If(~exhausted):
                        m.d.sync += header.secret_bytes.eq(header.secret_bytes - 1)
                    m.next = "COUNT"
            with m.State("COUNT"):  # and `exhausted` catches up
                m.next = "BYTE"
                _count_to(m, count, len(word) // 8, "OFFER")
            with m.State("OFFER"):
                m.d.sync += [
                    self.i_secret.valid.eq(job.i_secret & secret),
                    self.i.valid.eq(job.i & ~secret),
                ]
                m.next = "OFFERED"
            with m.State("OFFERED"), m.If(~self.i_secret.valid & ~self.i.valid):
                m.next = "WAIT"
                m.d.sync += odd.eq(~odd & ~last)
                with m.If(last & secret):
                    m.d.sync += secret.eq(0)
                with m.Elif(last):
                    m.d.sync += self.done.eq(1)
                    m.next = "DONE"
            with m.State("DONE"):
                pass
        return m

    def _narrow(self, m: Module, header: Any) -> None:
        """A byte that is too large for its field becomes a value that the core refuses."""
        command = self.cmd.payload
        fits = (header.k < 8) & (header.slot < self._core.key_slots)
        m.d.sync += [
            Value.cast(command.op).eq(Mux(header.op < 8, header.op, 7)),
            command.k.eq(Mux(fits, header.k, 0)),
            command.slot.eq(header.slot),
        ]


class Answerer(Block):
    """From ``start``, give the ``reply`` to a ``job``: its tag, the outputs, and the status."""

    o: Stream
    o_secret: Stream
    status: Stream
    reply: Stream
    job: Any
    start: Signal
    done: Signal

    def __init__(self, core: CoreDescription, *, wants_masks: bool = False) -> None:
        self._core, self._description = core, encode_description(core, wants_masks=wants_masks)
        super().__init__(
            {
                **dict.fromkeys(OUTPUTS, stream_in(packet(core.width))),
                "status": stream_in(Status),
                "reply": stream_out(packet(8)),
                "job": In(_JOB),
                "start": In(1),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reply, job, status = self.reply, self.job, self.status
        word: Any = Signal(packet(self._core.width))
        count, code, secret, has_status = Signal(4), Signal(8), Signal(), Signal()

        def send(value: Value, then: str, *, last: bool = False) -> None:
            with m.If(~reply.valid):
                m.d.sync += [
                    reply.payload.data.eq(value.word_select(count, 8)),
                    reply.payload.last.eq(last),
                    reply.valid.eq(1),
                ]
                _count_to(m, count, len(value) // 8, then)

        with m.If(reply.ready):
            m.d.sync += reply.valid.eq(0)
        m.d.sync += has_status.eq(status.valid)
        for port in (self.o, self.o_secret):
            with m.If(port.ready):
                m.d.sync += word.eq(port.payload)

        with m.FSM():
            with m.State("START"), m.If(self.start):
                m.d.sync += code.eq(job.code)
                m.next = "TAG"
            with m.State("TAG"):
                send(job.tag, "PORT")
            with m.State("PORT"):
                with m.If(job.describes):
                    m.next = "DESCRIPTION"
                with m.Elif(~job.runs):
                    m.next = "CODE"
                with m.Else():
                    m.d.sync += [
                        self.o.ready.eq(job.o & ~secret),
                        self.o_secret.ready.eq(job.o_secret & (secret | ~job.o)),
                    ]
                    m.next = "TAKE"
            with m.State("TAKE"):
                with m.If(fires(self.o) | fires(self.o_secret)):
                    m.d.sync += [self.o.ready.eq(0), self.o_secret.ready.eq(0)]
                    m.next = "WORD"
                with m.Elif(has_status):
                    m.d.sync += [status.ready.eq(1), code.eq(status.payload)]
                    m.next = "STATUS"
            with m.State("WORD"):
                m.d.sync += secret.eq(secret | word.last)
                send(word.data, "PORT")
            with m.State("STATUS"):
                m.d.sync += status.ready.eq(0)
                m.next = "CODE"
            with m.State("DESCRIPTION"):
                send(Cat(Const(byte, 8) for byte in self._description), "CODE")
            with m.State("CODE"):
                send(code, "DONE", last=True)
            with m.State("DONE"):
                m.d.sync += self.done.eq(~reply.valid)
        return m
