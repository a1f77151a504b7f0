"""The command protocol: refusing commands, checking packet lengths, and starting the wipe."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..._block import Block
from ..._protocol import INPUTS, Op, Status, command_layout, packet_bytes
from ...memory import rom
from ...stream import Stream, fires, packet, stream_in, stream_out
from ...stream._choice import select
from ..commands import is_refusal, uses
from ..profile import Plan
from ..program.tables import RUN
from .quarantine import Quarantine
from .wiper import WIPE


class FrontEnd(Block):
    """Takes a command, starts its program with ``run``, starts the ``wipe``, and gives the status.

    ::

        IDLE ─► DECODE ─► SECRET ─► PUBLIC ─► RUN ─► WIPE ─► REPORT ─► IDLE
                                                       ▲       │
                                                       └─ SWAP ◄┘

    SECRET and PUBLIC pass the packets of ``i_secret`` and ``i`` on as ``received``, and are skipped
    if the op has no such packet. The program runs meanwhile. After an error, the rest of the input
    is taken and dropped. ``accepted`` rises once every packet has had the right length, and RUN
    then waits until the program is ``finished`` and its output has left the ``Quarantine``.

    ``IMPORT_KEY`` writes its key to the store's spare slot. If the old key is to go, SWAP makes
    the two change places, and a second wipe erases it.

    From ``damaged`` until a reset the core is ``corrupted``. Whatever the state, which may be the
    damaged part, that stops the program and has every key erased.
    """

    cmd: Stream
    i_secret: Stream
    i: Stream
    status: Stream
    run: Any
    chosen_slot: Signal
    received: Stream
    accepted: Signal
    finished: Signal
    bad_key: Signal
    bad_random: Signal
    damaged: Signal
    corrupted: Signal
    sending: Signal
    wipe: Any
    wiping: Signal

    def __init__(self, plan: Plan) -> None:
        self._plan, width = plan, plan.width
        self._slots = plan.key_slots - plan.has_spare_slot
        self._quarantine = Quarantine({"o": packet(width), "o_secret": packet(plan.secret_width)})
        self._outputs = {
            name: member
            for name, member in self._quarantine.signature.members.items()
            if member.is_signature
        }
        super().__init__(
            {
                "cmd": stream_in(command_layout(self._slots)),
                "i_secret": stream_in(packet(plan.secret_width)),
                "i": stream_in(packet(width)),
                **self._outputs,
                "status": stream_out(Status),
                "run": Out(RUN),
                "chosen_slot": Out(range(plan.key_slots)),
                "received": stream_out(plan.secret_width),
                "accepted": Out(1),
                **dict.fromkeys(("finished", "bad_key", "bad_random", "damaged"), In(1)),
                "corrupted": Out(1),
                "sending": Out(1),
                "wipe": Out(WIPE),
                "wiping": In(1, init=1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, plan, run, wipe = Module(), self._plan, self.run, self.wipe
        op, k, status, corrupted = run.op, run.k, self.status.payload, self.corrupted
        m.submodules.quarantine = quarantine = self._quarantine
        for name in self._outputs:
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(quarantine, name))
        m.d.comb += [quarantine.corrupted.eq(corrupted), self.sending.eq(quarantine.sending)]
        keys = _Slots(m, self._slots, plan.has_spare_slot, self.chosen_slot)

        def op_in(*ops: Op) -> Value:
            return op.matches(*ops)

        built = self._by_command(m, {(each.op, each.params.k): 1 for each in plan.programs})
        final_word = {port: self._final_word(m, port) for port in INPUTS}
        remaining = Signal(max(map(len, final_word.values())))
        at_final = Signal()
        ok = Signal()  # the status is OK so far
        replacing = Signal()  # the op stores a key
        importing = Signal()  # the key goes to the spare slot, and has not been swapped in yet
        erased = Signal()  # the erasing that follows `corrupted` has begun
        used_up = ok & ~self.bad_random & op_in(Op.DECAPS) if plan.single_use_keys else Const(0)
        displaces = replacing & status.matches(Status.OK, Status.BAD_LENGTH)

        refused = Signal()  # a command that runs has got `REFUSAL` for its seed

        def fail(reason: Status) -> None:
            m.d.sync += [status.eq(reason), ok.eq(0)]

        def receive(port: Stream) -> Value:
            """Pass a packet on, and check its length. Returns the condition for its end."""
            wanted = ok & ~self.bad_random
            m.d.comb += [
                self.received.valid.eq(port.valid & wanted),
                port.ready.eq(self.received.ready | ~wanted),
            ]
            with m.If(fires(port)):
                m.d.sync += [remaining.eq(remaining - 1), at_final.eq(remaining == 1)]
                with m.If(ok & (port.payload.last != at_final)):
                    fail(Status.BAD_LENGTH)
            return fires(port) & port.payload.last

        m.d.sync += wipe.start.eq(0)
        with m.If(fires(self.status)):
            m.d.sync += self.status.valid.eq(0)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.cmd.ready.eq(~self.wiping)
                m.d.sync += wipe.every_slot.eq(0)
                with m.If(fires(self.cmd)):
                    command = self.cmd.payload
                    m.d.sync += [op.eq(command.op), k.eq(command.k)]
                    keys.choose(command.slot, spare=command.op == Op.IMPORT_KEY)
                    m.next = "DECODE"

            with m.State("DECODE"):
                m.d.sync += [status.eq(Status.OK), ok.eq(1), wipe.every_slot.eq(op_in(Op.ZEROIZE))]
                m.d.sync += [each.eq(0) for each in (replacing, importing, at_final)]
                with m.If(op_in(Op.ZEROIZE)):
                    keys.forget_all()
                with m.Elif(~built | (keys.slot >= self._slots)):
                    fail(Status.BAD_COMMAND)
                with m.Elif(op_in(Op.DECAPS, Op.EXPORT_KEY) & (keys.resident_k != k)):
                    fail(Status.NO_KEY)
                with m.Else():
                    m.d.sync += [
                        run.running.eq(1),
                        replacing.eq(op_in(Op.KEYGEN, Op.IMPORT_KEY)),
                        importing.eq(op_in(Op.IMPORT_KEY) & plan.has_spare_slot),
                    ]
                m.d.sync += remaining.eq(Mux(uses(op, "i_secret"), *final_word.values()))
                with m.If(uses(op, "i_secret")):
                    m.next = "SECRET"
                with m.Elif(uses(op, "i")):
                    m.next = "PUBLIC"
                with m.Else():
                    m.next = "RUN"

            with m.State("SECRET"):
                with m.If(receive(self.i_secret)):
                    m.d.sync += remaining.eq(final_word["i"])
                    with m.If(uses(op, "i")):
                        m.next = "PUBLIC"
                    with m.Else():
                        m.next = "RUN"

            with m.State("PUBLIC"):
                with m.If(receive(self.i)):
                    m.next = "RUN"

            with m.State("RUN"):
                has_failed = ~ok | self.bad_random
                m.d.sync += [
                    self.accepted.eq(ok),
                    wipe.erase.eq(
                        wipe.every_slot
                        | importing & (has_failed | self.bad_key)
                        | replacing & ~ok & ~refused
                        | used_up
                    ),
                ]
                with m.If(self.finished & ~quarantine.sending | has_failed | ~run.running):
                    with m.If(refused | ok & self.bad_random):
                        fail(Status.BAD_RANDOM)
                    with m.Elif(ok & self.bad_key):
                        fail(Status.BAD_KEY)
                    m.d.sync += [self.accepted.eq(0), run.running.eq(0), wipe.start.eq(1)]
                    m.next = "WIPE"

            # The status waits until a key has been erased, so that the wipe after a status is
            # always short. The exception is a single-use key, whose status does not wait.
            with m.State("WIPE"):
                with m.If(displaces | used_up):
                    keys.note(Mux(replacing & ok, k, 0))
                is_prompt = ~wipe.erase & ~importing | used_up
                m.d.sync += self.status.valid.eq(is_prompt & ~corrupted)
                m.next = "REPORT"

            with m.State("REPORT"):
                with m.If(fires(self.status)):
                    m.next = "IDLE"
                with m.Elif(~self.wiping & importing & displaces):
                    m.next = "SWAP"
                with m.Elif(~self.wiping & ~quarantine.sending & (erased | ~corrupted)):
                    m.d.sync += self.status.valid.eq(1)

            with m.State("SWAP"):
                keys.swap()
                m.d.sync += [importing.eq(0), wipe.start.eq(1), wipe.erase.eq(1)]
                m.next = "WIPE"

        takes_a_key = op_in(Op.ENCAPS, Op.IMPORT_KEY)  # in any other op, a bad key is damage
        # The wiper ignores `start` until it has ended the wipe that it may be doing.
        erases_all = wipe.start & wipe.erase & wipe.every_slot & ~self.wiping
        m.d.sync += [
            corrupted.eq(corrupted | self.damaged | self.bad_key & ~takes_a_key),
            erased.eq(corrupted & (erased | erases_all)),
        ]
        with m.If(corrupted):
            m.d.sync += [ok.eq(0), run.running.eq(0)]
            with m.If(~self.status.valid):  # a status that is on offer must not change
                m.d.sync += status.eq(Status.CORRUPTED)
            with m.If(~erased):
                m.d.sync += [wipe.start.eq(1), wipe.erase.eq(1), wipe.every_slot.eq(1)]

        refusal = is_refusal(m, self.i_secret, plan.width, restart=fsm.ongoing("DECODE"))
        m.d.comb += refused.eq(refusal & run.running)
        m.d.comb += self.received.payload.eq(
            Mux(fsm.ongoing("SECRET"), self.i_secret.payload.data, self.i.payload.data)
        )
        m.d.sync += wipe.brief.eq(ok & ~self.bad_random & ~self.bad_key & ~importing & ~corrupted)
        return m

    def _final_word(self, m: Module, port: str) -> Value:
        """The index of the word that must have ``last`` in the command's packet at ``port``."""
        sizes = {
            (each.op, each.params.k): packet_bytes(each.op, each.params).get(port)
            for each in self._plan.programs
        }
        words = {key: 8 * size // self._plan.width - 1 for key, size in sizes.items() if size}
        return self._by_command(m, words)

    def _by_command(self, m: Module, values: dict[tuple[Op, int], int]) -> Value:
        """Look up the command's op and k in ``values``. A missing entry gives 0."""
        table = [0] * 64
        for (op, k), value in values.items():
            table[k << 3 | op] = value
        return rom(m, max(1, max(table).bit_length()), table, Cat(self.run.op, self.run.k))


class _Slots:
    """For each slot that a host can name: the k of its key or 0, and its place in the store.

    ``slot`` is the one that the command names, and ``chosen`` the place that the units work on.
    With a spare slot, the places change hands.
    """

    def __init__(self, m: Module, count: int, has_spare: bool, chosen: Signal) -> None:
        self._m, self._has_spare, self._chosen = m, has_spare, chosen
        self._ks = [Signal(3, name=f"resident_{n}") for n in range(count)]
        self._places = [Signal(len(chosen), init=n, name=f"place_{n}") for n in range(count)]
        self._spare = Signal(range(count + 1), init=count, name="spare")
        self.slot = Signal(range(count))
        self.resident_k = select(self.slot, self._ks)

    def choose(self, slot: Value, *, spare: Value) -> None:
        place = Mux(spare, self._spare, select(slot, self._places)) if self._has_spare else slot
        self._m.d.sync += [self.slot.eq(slot), self._chosen.eq(place)]

    def note(self, k: Value) -> None:
        self._assign(self._ks, k)

    def forget_all(self) -> None:
        self._m.d.sync += [k.eq(0) for k in self._ks]

    def swap(self) -> None:
        """The slot gets the spare place. Its former place is the spare now, and is chosen."""
        if self._has_spare:
            former = select(self.slot, self._places)
            self._assign(self._places, self._spare)
            self._m.d.sync += [self._spare.eq(former), self._chosen.eq(former)]

    def _assign(self, registers: list[Signal], value: Value) -> None:
        for n, register in enumerate(registers):
            with self._m.If(self.slot == n):
                self._m.d.sync += register.eq(value)
