"""The end of each program: comparing, choosing the shared key, and sending."""

from collections.abc import Iterator
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...stream import Gearbox, Stream, new_stream, packet, stream_in, stream_out
from ..profile import Plan
from ..program.addresses import Channel
from ..program.programs import Program
from ..program.steps import CheckEqual, Compare, Send, Span, Step
from .unit import Unit

_ACTION = ["send", "secret", "choose", "check", "compare", "before_last"]


def _outgoing(step: Step) -> list[Span]:
    if isinstance(step, Send):
        return step.parts
    if isinstance(step, CheckEqual):
        return [step.stored]
    return step.expected if isinstance(step, Compare) else []


def _other(step: Step) -> list[Span]:
    if isinstance(step, Send) and step.if_different:
        return [step.if_different]
    return [step.computed] if isinstance(step, CheckEqual) else []


class Output(Unit):
    """Runs the ``Send``, ``Compare`` and ``CheckEqual`` steps, each on a packet of ``outgoing``.

    ::

        step          outgoing       second stream                outcome
        Send          what to send   other: the rejection key     a packet at o or o_secret
        Compare       c              compared: the re-encryption  the flag ``different``
        CheckEqual    H(ek), or m    other: the same, computed    ``malformed`` is pulsed

    The unit counts each packet's words itself, so no flip on their way can join two packets.
    ``different`` is secret, and steers only the multiplexer between the two shared keys. Nothing is
    sent before the input is ``accepted``, and with ``bad_key`` the words are dropped.
    """

    guarded_control = r"(?!gearbox\..*(payload|held)).*"  # which are data, however narrow

    outgoing: Stream
    other: Stream
    compared: Stream
    o: Stream
    o_secret: Stream
    accepted: Signal
    bad_key: Signal
    malformed: Signal
    busy: Signal

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            {
                "compared": stream_in(plan.word),
                "o": stream_out(packet(plan.width)),
                "o_secret": stream_out(packet(plan.width)),
                "accepted": In(1),
                "bad_key": In(1),
                "malformed": Out(1),
                "busy": Out(1),
            },
            reads=[
                Channel("outgoing", _outgoing, background=True, guarded=True),
                Channel("other", _other, queue="message", guarded=True),
            ],
        )

    def _actions(self, program: Program) -> Iterator[dict[str, int]]:
        for step in program.steps:
            words = sum(span.size for span in _outgoing(step)) * self.plan.burst
            action = {"check": isinstance(step, CheckEqual), "compare": isinstance(step, Compare)}
            if isinstance(step, Send):
                action = {"send": 1, "secret": step.secret, "choose": step.if_different is not None}
            if words:
                yield {**action, "before_last": words - 2}

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        actions = self.play(m, "actions", _ACTION, self._actions)
        action = actions.o.payload
        m.submodules.gearbox = gearbox = Gearbox(
            i_width=self.plan.word, o_width=self.plan.width, framed=True
        )

        chosen = new_stream(packet(self.plan.word), "chosen")
        waiting = self.cut_from_port(m, "words", chosen)
        wiring.connect(m, waiting, gearbox.i)

        # An action takes its packet, and then waits until the last word has left the gearbox.
        taking, draining = Signal(), Signal()
        needs_other = action.choose | action.check
        has_word = taking & self.outgoing.valid
        offered = has_word & (~needs_other | self.other.valid)
        # A comparison sends nothing, so no path runs between `compared` and the ports.
        moves = Signal()
        m.d.comb += [
            chosen.valid.eq(offered & action.send),
            moves.eq(offered & Mux(action.compare, self.compared.valid, chosen.ready)),
            self.outgoing.ready.eq(moves),
            self.other.ready.eq(offered & needs_other & chosen.ready),
            self.compared.ready.eq(has_word & action.compare),
            actions.o.ready.eq(draining & ~waiting.valid & ~gearbox.o.valid),
        ]
        with m.If(actions.o.valid & self.accepted & ~taking & ~draining):
            m.d.sync += taking.eq(1)
        count, last = Signal.like(action.before_last, name="count"), Signal()
        with m.If(moves):
            m.d.sync += [count.eq(count + 1), last.eq(~last & (count == action.before_last))]
        with m.If(moves & last):
            m.d.sync += [taking.eq(0), draining.eq(1)]
        with m.If(draining):
            m.d.sync += [count.eq(0), draining.eq(~actions.o.ready)]

        word = self.outgoing.payload
        difference = word ^ Mux(action.compare, self.compared.payload, self.other.payload)
        differing_bytes, different = Signal(self.plan.word // 8), Signal()
        was_compared, was_checked = Signal(), Signal()
        m.d.sync += [
            differing_bytes.eq(
                Cat(difference[n : n + 8].any() for n in range(0, self.plan.word, 8))
            ),
            was_compared.eq(moves & action.compare),
            was_checked.eq(moves & action.check),
            different.eq(different | was_compared & differing_bytes.any()),
        ]
        m.d.comb += [
            self.malformed.eq(was_checked & differing_bytes.any()),
            chosen.payload.data.eq(Mux(different, self.other.payload, word)),
            chosen.payload.last.eq(last),
            gearbox.o.ready.eq(Mux(action.secret, self.o_secret.ready, self.o.ready)),
            self.busy.eq(~actions.finished),
        ]
        for port, selected in ((self.o, ~action.secret), (self.o_secret, action.secret)):
            m.d.comb += [
                port.valid.eq(gearbox.o.valid & selected & ~self.bad_key),
                port.payload.eq(gearbox.o.payload),
            ]
        return m
