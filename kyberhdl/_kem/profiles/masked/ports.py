"""The masked core's edges: every word is split as it comes in, and K is joined as it leaves."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from .... import masked
from ....codec import ByteEncode
from ....stream import (
    Fork,
    Gearbox,
    HalfRateBuffer,
    Merge,
    Relane,
    Split,
    Stream,
    fires,
    packet,
    stream_in,
    stream_out,
)
from ....stream._handshake import link
from ...profile import Plan
from ...program.programs import Program
from ...program.steps import CHUNK_BITS, Compare, Receive, Send, Span
from .arithmetic import VERDICT
from .places import SHARE_BITS, Places, channel
from .unit import WORD, ShareUnit, Twins, buffer, handshakes, to_beat, to_word

_BOOLEAN, _ARITHMETIC, _PUBLIC = range(3)


def _segments(program: Program, spans: list[Span]) -> Iterator[tuple[int, int]]:
    """For each part of a packet: whether it is Boolean, arithmetic or public, and its words."""
    places = Places(program)
    for span in spans:
        way = (
            _ARITHMETIC
            if places.is_arithmetic(span)
            else _BOOLEAN
            if places.is_secret(span)
            else _PUBLIC
        )
        yield way, span.size * CHUNK_BITS // SHARE_BITS


def _received(program: Program) -> Iterator[tuple[int, int]]:
    return _segments(program, [span for step in program.of(Receive) for span in step.into])


def _sent(program: Program) -> Iterator[tuple[int, int]]:
    return _segments(
        program, [span for step in program.of(Send) if step.secret for span in step.parts]
    )


class Intake(ShareUnit):
    """Splits each word that is ``received`` into Boolean shares, and then sorts the words.

    ::

                                ┌─► seeds (d, z, m)
        received ─► port ───────┼─► 12 bits at a time ─┬─► ToArithmetic ─► imported_key (ŝ)
                                │                      └─► ModulusTest ─► Join ─► malformed
                                └─► Join ─► input_words, in the public store

    ``port`` masks a word on its way into the first register, so none ever holds it plain. With
    ``shared_secrets`` the word comes in shares, and gets new ones. Public words take the same way,
    so the only wires to the public side are those of a ``Join``.

    The modulus test's results are joined one by one. In a key that is accepted they are all 0.
    """

    guarded_control = handshakes("port", "gearbox", "words", "split")

    received: Stream
    input_words: Stream
    seeds: Stream
    imported_key: Stream
    malformed: Signal

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            {"received": stream_in(plan.secret_width), "malformed": Out(1)},
            share_writes=[channel("seeds"), channel("imported_key")],
            writes=[channel("input_words")],
        )

    def elaborate(self, platform: Any) -> Module:
        m, plan = Module(), self.plan
        remasker = masked.Refresh if plan.shared_secrets else masked.Split
        port = self.gadget(m, "port", remasker(width=plan.width), "port")
        link(m, self.received, port.i)
        words = port.o
        if plan.width != SHARE_BITS:
            gearbox = Twins(partial(Gearbox, i_width=plan.width, o_width=SHARE_BITS))
            m.submodules.gearbox, words = gearbox, gearbox["o"]
            link(m, port.o, gearbox["i"])
        split = self.counted_switch(m, "split", Split, WORD, 3, _received)
        buffer(m, "words", words, split.i)

        m.submodules.public = public = masked.Join(width=SHARE_BITS)
        link(m, split.o[_BOOLEAN], self.seeds)
        link(m, split.o[_PUBLIC], public.i)
        link(m, public.o, self.input_words)
        if any(way == _ARITHMETIC for each in plan.programs for way, _ in _received(each)):
            self._decode_key(m, split.o[_ARITHMETIC])
        return m

    def _decode_key(self, m: Module, words: Stream) -> None:
        m.submodules.fields = fields = Twins(partial(Gearbox, i_width=SHARE_BITS, o_width=12))
        m.submodules.fork = fork = Fork(fields["o"].payload.shape())
        converter = self.gadget(m, "converter", masked.ToArithmetic(), "arithmetic")
        m.submodules.pairs = pairs = Twins(partial(Relane, i_lanes=1, o_lanes=2))
        link(m, words, fields["i"])
        link(m, fields["o"], fork.i)
        link(m, fork.o[0], converter.i)
        buffer(m, "converted", converter.o, pairs["i"])
        link(m, pairs["o"], self.imported_key, to_word(pairs["o"].payload))

        test = self.gadget(m, "test", masked.ModulusTest(), "boolean")
        m.submodules.unreduced = unreduced = masked.Join(width=1)
        link(m, fork.o[1], test.i)
        link(m, test.o, unreduced.i)
        m.d.comb += [unreduced.o.ready.eq(1), self.malformed.eq(unreduced.o.payload)]


class Outlet(ShareUnit):
    """Sends the secret output: the shared key, or in ``EXPORT_KEY`` the whole of dk.

    ::

        outgoing (K, or z) ───┐
        other (rejection key) ┴─► MaskedSelect ─► Join ─┬─► o_secret
        verdict ─────────────────────┘                  │
        outgoing_key (ŝ) ─► Join ─► ByteEncode ─────────┤   these two only in a core
        exported (ek and H(ek), public) ────────────────┘   with EXPORT_KEY

    The verdict stays in shares. Nothing is joined until the input is ``accepted`` and the public
    output has left, so a plain key goes straight to its port, and waits only for the host.

    With ``shared_secrets`` the upper ``Join`` is left out, and the two lower ways are split.
    """

    guarded_control = handshakes(".*") + "|may_join|count"

    outgoing: Stream
    other: Stream
    outgoing_key: Stream
    exported: Stream
    verdict: Stream
    o_secret: Stream
    accepted: Signal
    bad_key: Signal
    public_busy: Signal
    sending: Signal
    busy: Signal

    def __init__(self, plan: Plan) -> None:
        self._exports = any(way != _BOOLEAN for each in plan.programs for way, _ in _sent(each))
        self._word = WORD if plan.shared_secrets else SHARE_BITS
        ports = {"verdict": stream_in(VERDICT), "o_secret": stream_out(packet(plan.secret_width))}
        ports |= dict.fromkeys(("accepted", "bad_key", "public_busy", "sending"), In(1))
        ports["busy"] = Out(1)
        guarded = partial(channel, guarded=True)
        share_reads = [guarded("outgoing"), guarded("other", queue="message")]
        share_reads += [guarded("outgoing_key", queue="outgoing")] * self._exports
        reads = [guarded("exported", queue="outgoing")] * self._exports
        super().__init__(plan, ports, share_reads=share_reads, reads=reads)

    def _packets(self, program: Program) -> Iterator[dict[str, int]]:
        if words := sum(count for _, count in _sent(program)):
            final = words * SHARE_BITS // self.plan.width - 1
            yield {"final": final, "by_verdict": bool(program.of(Compare))}

    def elaborate(self, platform: Any) -> Module:
        m, plan = Module(), self.plan
        packets = self.play(m, "packets", ["final", "by_verdict"], self._packets)
        entry = packets.o.payload
        may_join = Signal()
        m.d.sync += may_join.eq(may_join | self.accepted & ~self.public_busy & ~self.sending)

        # Only DECAPS has a verdict. Elsewhere both channels read one value, and the choice is 1.
        select = self.gadget(m, "select", masked.MaskedSelect(width=SHARE_BITS), "choice")
        link(m, self.outgoing, select.a)
        link(m, self.other, select.b)
        has_choice = packets.o.valid & (self.verdict.valid | ~entry.by_verdict)
        m.d.comb += [
            select.choice.valid.eq(has_choice & may_join),
            select.choice.payload.eq(Mux(entry.by_verdict, self.verdict.payload, 1)),
        ]
        words = select.o
        if not plan.shared_secrets:
            m.submodules.join = join = masked.Join(width=SHARE_BITS)
            link(m, select.o, join.i)
            words = join.o

        m.submodules.words = waiting = HalfRateBuffer(self._word)
        link(m, self._export(m, words, may_join) if self._exports else words, waiting.i)
        make_gearbox = partial(Gearbox, i_width=SHARE_BITS, o_width=plan.width)
        gearbox: Any = Twins(make_gearbox) if plan.shared_secrets else make_gearbox()
        m.submodules.gearbox = gearbox
        link(m, waiting.o, gearbox.i)

        count = Signal.like(entry.final, name="count")
        last = count == entry.final
        with m.If(fires(gearbox.o)):
            m.d.sync += count.eq(count + 1)
        link(m, gearbox.o, self.o_secret, Cat(gearbox.o.payload, last))
        m.d.comb += [
            self.o_secret.valid.eq(gearbox.o.valid & ~self.bad_key),
            packets.o.ready.eq(fires(gearbox.o) & last),
            self.busy.eq(~packets.finished),
        ]
        return m

    def _export(self, m: Module, boolean: Stream, may_join: Signal) -> Stream:
        """Merge ŝ and the public parts of dk with the ``boolean`` words, in the packet's order."""
        m.submodules.key = key = masked.Join(lanes=2)
        m.submodules.encoder = encoder = ByteEncode(d=12, lanes=2, width=SHARE_BITS)
        merge = self.counted_switch(m, "merge", Merge, self._word, 3, _sent)
        link(m, self.outgoing_key, key.i, to_beat(self.outgoing_key.payload), when=may_join)
        link(m, key.o, encoder.i)
        link(m, boolean, merge.i[_BOOLEAN])
        link(m, encoder.o, merge.i[_ARITHMETIC])
        link(m, self.exported, merge.i[_PUBLIC], when=may_join)
        if not self.plan.shared_secrets:
            return merge.o
        # A plain word is a share 0 so far, with zero for share 1.
        refresh = self.gadget(m, "refresh", masked.Refresh(width=SHARE_BITS), "port")
        link(m, merge.o, refresh.i)
        return refresh.o
