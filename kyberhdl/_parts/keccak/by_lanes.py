"""A sponge with no buffers, which reaches its state a lane at a time."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..._block import Block
from ...memory import in_reset
from ...stream import Stream, fires, has_room, message, packet, stream_in, stream_out
from ...stream._choice import select
from .functions import COMMAND, DIGEST_BYTES, RATE_BYTES, Function, is_shake, with_suffix
from .permutation import LANE_BITS, ROUNDS, StateFlag, count_rounds, keccak_round, new_state, split

OUTER_LANES = max(RATE_BYTES.values()) // 8


class LaneState(Block):
    """Keccak's state, behind a port that visits the ``OUTER_LANES`` of the widest rate in turn.

    It is zero and ready ``clear_cycles`` after a reset. ``lane`` is valid while ``i.ready`` is
    high. A word at ``i`` is XORed into that lane, and the next lane follows ``step_cycles`` later.
    After a word with ``last`` the state is permuted, in ``permutation_cycles`` more. A reset that
    is held for ``wipe_cycles`` erases it.
    """

    i: Stream
    lane: Signal
    clear_cycles: int
    step_cycles: int
    permutation_cycles: int
    wipe_cycles: int

    def __init__(self, **ports: Any) -> None:
        super().__init__({"i": stream_in(packet(LANE_BITS)), "lane": Out(LANE_BITS), **ports})


def timing(state: type[LaneState], *, width: int, rate: int) -> tuple[int, int]:
    """A ``LaneSponge``'s delay for an empty message, and its cycles a block in a long squeeze."""
    words, lanes = LANE_BITS // width, rate // 8
    walk = OUTER_LANES * state.step_cycles + state.permutation_cycles
    # A lane that is squeezed takes one cycle more, or as long as its words take to leave.
    slower = max(words - state.step_cycles, 1)
    return max(words, state.clear_cycles) + walk + 1, walk + (lanes - 1) * slower + 1


class LaneSponge(Block):
    """``Sponge``'s ports on a ``LaneState``. It does one thing at a time.

    Every block is a walk over all the outer lanes, and a permutation. For a 33-byte message::

        lane         0 1 2 3 4   5 ... 15   16        17 ... 20
        absorbing    its words   zero       the pad   zero          (SHAKE256's rate is 17 lanes)
        squeezing    each goes out at ``o``           skipped
    """

    cmd: Stream
    i: Stream
    o: Stream
    stop: Signal

    def __init__(self, state: LaneState, *, width: int) -> None:
        self._state, self._width, self._per_lane = state, width, LANE_BITS // width
        super().__init__(
            {
                "cmd": stream_in(COMMAND),
                "i": stream_in(message(width)),
                "o": stream_out(packet(width)),
                "stop": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, state, added = Module(), self._state, self._state.i
        idle = Signal(init=1)
        command = Signal(COMMAND)
        m.submodules.state = ResetInserter(idle)(state)
        m.d.comb += self.cmd.ready.eq(idle)
        with m.If(fires(self.cmd)):
            m.d.sync += [command.eq(self.cmd.payload), idle.eq(0)]

        index = Signal(range(OUTER_LANES))
        in_rate = Signal(init=1)
        squeezing = Signal()
        ends_rate = select(command.function, [index == RATE_BYTES[f] // 8 - 1 for f in Function])
        ends_walk = index == OUTER_LANES - 1

        gathered = Signal(LANE_BITS)
        walked = Signal()  # a register apart from the data, so that a core can hold it twice
        m.d.comb += [added.payload.data.eq(gathered), added.payload.last.eq(walked)]

        part = Signal(range(self._per_lane))
        pad_pending = Signal()  # the message ended on a whole word, so its padding is another
        padded = Signal()
        word, has_suffix = with_suffix(m, self.i.payload, command.function, pad_pending=pad_pending)
        absorbs = has_room(added) & ~idle & ~squeezing & in_rate
        gathers = Signal()
        m.d.comb += [
            self.i.ready.eq(absorbs & ~padded & ~pad_pending),
            gathers.eq(absorbs & Mux(padded, part != 0, self.i.valid | pad_pending)),
        ]
        now_padded = padded | (gathers & has_suffix)
        with m.If(gathers):
            m.d.sync += [
                gathered.eq(Cat(gathered[self._width :], Mux(padded, 0, word))),
                part.eq(part + 1),
                pad_pending.eq(self.i.payload.last & ~now_padded),
                padded.eq(now_padded),
            ]

        lane_valid = in_rate & added.ready & ~added.valid
        fetches, finishes = self._give(m, command, squeezing=squeezing, lane_valid=lane_valid)
        skips_lane = fetches | has_room(added) & (part == 0) & (~in_rate | padded & ~squeezing)
        with m.If(skips_lane):
            m.d.sync += gathered.eq(0)
        with m.If(added.ready):
            m.d.sync += added.valid.eq(0)
        with m.If(skips_lane | (gathers & part.all())):
            m.d.sync += [added.valid.eq(1), walked.eq(ends_walk), index.eq(index + 1)]
            with m.If(ends_rate):
                m.d.sync += in_rate.eq(0)
                with m.If(now_padded & ~squeezing):
                    m.d.sync += gathered[-1].eq(1)
            with m.If(ends_walk):
                m.d.sync += [index.eq(0), in_rate.eq(1), squeezing.eq(now_padded)]

        with m.If(finishes):
            m.d.sync += [idle.eq(1), squeezing.eq(0)]
        with m.If(idle):
            m.d.sync += [each.eq(each.init) for each in (index, in_rate, squeezing, padded)]
            m.d.sync += added.valid.eq(0)
        return m

    def _give(
        self, m: Module, command: Any, *, squeezing: Value, lane_valid: Value
    ) -> tuple[Value, Value]:
        """Drive ``o``. Returns two flags: the state's lane is read, and the packet ends."""
        lane = Signal(LANE_BITS)
        place = Signal(range(self._per_lane))
        gives = Signal()
        m.d.comb += gives.eq(squeezing & has_room(self.o) & (lane_valid | (place != 0)))
        fetches = gives & (place == 0)
        with m.If(fetches):
            m.d.sync += lane.eq(self._state.lane)
        with m.Elif(gives):
            m.d.sync += lane[: -self._width].eq(lane[self._width :])

        digest = Signal(range(max(DIGEST_BYTES.values()) + 1))  # the default length
        endless = Signal()
        with m.If(command.length == 0):
            sizes = [DIGEST_BYTES.get(each, 0) for each in Function]
            m.d.sync += digest.eq(select(command.function, sizes))
            m.d.sync += endless.eq(is_shake(command.function))
        with m.Else():
            m.d.sync += [digest.eq(0), endless.eq(0)]
        # The count starts at 1 if the length is whole words, and at 0 otherwise, so the last word's
        # number needs no rounding. With 4-byte words, 8 bytes are words 1 and 2; 9 bytes are 0 to
        # 2.
        byte_bits = exact_log2(self._width // 8)
        odd_bytes, final_number = command.length[:byte_bits], (command.length | digest)[byte_bits:]
        word_number = Signal.like(final_number, name="word_number")

        stoppable = Signal()
        stopping = Signal()
        kept = Signal(self._width // 8, init=2 ** (self._width // 8) - 1)
        last = Mux(endless, stopping, word_number == final_number)
        m.d.sync += stopping.eq(stoppable & (stopping | self.stop))
        with m.If(has_room(self.o)):
            m.d.sync += self.o.valid.eq(gives)
        with m.If(gives):
            beyond = Cat(
                last & (odd_bytes != 0) & (odd_bytes <= Const(n)) for n in range(len(kept))
            )
            m.d.sync += [
                self.o.payload.last.eq(last),
                kept.eq(~beyond),
                stoppable.eq(endless & ~last),
                word_number.eq(word_number + 1),
                place.eq(place + 1),
            ]
        with m.If(~squeezing):
            m.d.sync += [word_number.eq(odd_bytes == 0), place.eq(0)]
        m.d.comb += self.o.payload.data.eq(
            Cat(Mux(keep, byte, 0) for keep, byte in zip(kept, split(lane, 8)))
        )
        return fetches, gives & last


class RingState(LaneState):
    """The state in registers, a round a cycle, with no multiplexer to read or write a lane.

    The outer lanes shift round a ring past the port, so a whole walk puts each back in its place.
    The shift costs no logic of its own: it shares a LUT with χ.
    """

    clear_cycles = 1
    step_cycles = 1
    permutation_cycles = ROUNDS
    wipe_cycles = 2

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        state = new_state()
        permuting = StateFlag(m, "permuting", whole=True)
        round_number, constant = count_rounds(m, step=permuting.now)
        permuted = keccak_round(m, state, constant)
        stepped = [*state[1:OUTER_LANES], state[0] ^ self.i.payload.data]
        m.d.comb += [self.i.ready.eq(~permuting.now), self.lane.eq(state[0])]

        with m.If(permuting.now):
            m.d.comb += permuting.next.eq(round_number != ROUNDS - 1)
        with m.Else():
            m.d.comb += permuting.next.eq(self.i.valid & self.i.payload.last)

        [takes_round] = permuting.copies
        with m.If(permuting.now | self.i.valid):
            for lane, new, neighbour in zip(state, permuted, stepped):
                m.d.sync += lane.eq(Mux(takes_round, new, neighbour))
        with m.If(takes_round):
            m.d.sync += [lane.eq(new) for lane, new in list(zip(state, permuted))[OUTER_LANES:]]
        with m.If(in_reset(m)):
            m.d.sync += [lane.eq(0) for lane in state]
        return m
