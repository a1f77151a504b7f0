"""The KEM behind its registers, whichever bus reaches them.

::

    CLAIM, OWNER, SERIAL, RESET <--> Owner, which says who may start a command
    COMMAND, ERASE, START -----------------------> cmd
    SECRET_IN, then DATA_IN ----> inward queue --> i_secret, then i
    DATA_OUT, then SECRET_OUT <-- outward queue <- o, then o_secret
    STATUS <-------------------------------------- status
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from .._kem.commands import uses
from .._protocol import OUTPUTS, CoreDescription, Op, Status
from ..errors import check_option
from ..stream import Stream, fires, new_stream
from ..stream._crossing import flushing_of
from ..stream._handshake import link
from ._adapter import Adapter, Outside, Pinout
from ._c_driver import VERSION, c_driver, registers_header
from ._decoder import ACCESS, Decoder
from ._owner import Owner
from ._ports import check_core, cut_short, lead_out, other_ports, secret_ends, secret_ports
from ._queue import Queue
from ._sealed import SelfTester
from .registers import REGISTERS, WORD_BITS


class RegisterBlock(Adapter):
    """What the AXI4-Lite and Wishbone blocks share. A subclass adds its bus with ``_serve``.

    No access waits for the core. One that cannot be served is dropped, reads as zero, and sets
    ``STATUS.FAULT``.

    Parameters
    ----------
    core, secrets, bus_errors
        As for ``AXI4LiteKEM``, whose ports it also has.
    bus : Signature
        Of the port ``bus``, as the host sees it.
    """

    bus: Any
    irq: Signal
    core_reset: Signal
    i_secret: Stream
    o_secret: Stream
    random: Stream
    key: Stream

    _options = ("secrets", "bus_errors")
    _pinout: ClassVar[Pinout] = Pinout()
    _more_ports: ClassVar[Mapping[str, wiring.Member]] = {}

    def __init__(self, core: Any, bus: wiring.Signature, secrets: str, *, bus_errors: bool) -> None:
        self._built = check_core("a register block", core, secrets)
        check_option("bus_errors", bus_errors, (False, True))
        check_option("key_slots", self._built.key_slots, range(1, 256))  # a byte of BUILD
        self.core, self.secrets, self.bus_errors = core, secrets, bus_errors
        self._refused = Signal(name="refused")
        self._tester = SelfTester(core) if secrets == "sealed" else None
        members = {"bus": In(bus), **self._more_ports, "irq": Out(1)}
        members |= secret_ports(self._built.width, secrets)
        if secrets != "bus":
            members["core_reset"] = Out(1)
        super().__init__(members | other_ports(core))

    def _outside(self) -> Outside:
        return Outside(self._pinout, registers=REGISTERS, driver=self._driver(spacing=4))

    def _driver(self, spacing: int) -> dict[str, str]:
        """The driver's files, for registers that lie so many bytes apart."""
        return c_driver(self._built.params) | registers_header(spacing)

    @abstractmethod
    def _serve(self, m: Module, access: Any, read_data: Signal) -> None:
        """Drive ``access`` for one cycle for each request, with a cycle between two writes.

        ``read_data`` and ``self._refused`` follow in the next cycle.
        """

    def _core_ports(self, m: Module, owner: Owner) -> Any:
        """The six streams that the registers drive. A DMA engine puts its multiplexer here."""
        if self._tester is None:
            return self.core
        self._tester.attach(m, self.core, reset=owner.aborting)
        return self._tester

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        access, read_data = Signal(ACCESS), Signal(WORD_BITS)
        self._serve(m, access, read_data)
        port = Decoder(m, access, REGISTERS)

        owner = Owner(m, port, flushing_of(self.core))
        m.submodules.core = ResetInserter(owner.aborting)(self.core)
        lead_out(m, self, self.core, other_ports(self.core))
        core = self._core_ports(m, owner)
        command = _Command(m, port, owner, core, self._built)
        status = command.status
        room = self._take_words(m, port, core, command)
        waiting = self._give_words(m, port, core, command)
        m.d.comb += [status.words.eq(room | waiting), status.burst.eq(status.words != 0)]
        if self.secrets != "bus":
            self._lead_secrets_out(m, core, command)
        if tester := self._tester:
            m.d.comb += [status.passed.eq(tester.passed), status.failed.eq(tester.failed)]
        with m.If(command.cutting):
            cut_short(m, core.i_secret)

        enabled = Signal(WORD_BITS)
        with m.If(port.write("irq_enable")):
            causes = sum(field.mask for field in REGISTERS["irq_enable"].fields)
            m.d.sync += enabled.eq(port.data & causes)
        has_work = status.burst | status.done | status.fault & status.busy | owner.dma_has_work
        m.d.sync += self.irq.eq((status.as_value() & enabled).any() | owner.listens & has_work)

        for name, fields in self._constants().items():
            port.read(name, REGISTERS[name].pack(**fields))
        port.read("status", status.as_value())
        port.read("irq_enable", enabled)
        m.d.comb += [read_data.eq(port.answer), self._refused.eq(port.refused())]
        with m.If(self._refused):
            m.d.sync += command.fault.eq(1)
        return m

    def _take_words(self, m: Module, port: Decoder, core: Any, command: "_Command") -> Any:
        """The input registers. Returns the number of words that may be written."""
        status = command.status
        queue = Queue(self._built.width, inward=True)
        m.submodules.inward = ResetInserter(command.wiping)(queue)

        words = self._refuse_half_words(m, queue, command) if self._built.width == 64 else queue.o

        # The public packet may enter the queue only once the core has all of the secret packet.
        turns: dict[str, Any] = {"data_in": ("i", 1)}
        if self.secrets == "bus":
            secret_is_due = command.due["i_secret"]
            turns = {"data_in": ("i", ~secret_is_due), "secret_in": ("i_secret", secret_is_due)}

        for register, (name, has_turn) in turns.items():
            expected = Signal(name=f"{register}_expected")
            ready = status[f"{register}_ready"]
            m.d.comb += ready.eq(expected & has_turn & queue.i.ready)
            ends = port.write(f"{register}_last", when=ready)
            with m.If(port.write(register, when=ready) | ends):
                m.d.comb += [queue.i.valid.eq(1), queue.i.payload.eq(Cat(port.data, ends))]
            with m.If(ends | command.aborting):
                m.d.sync += expected.eq(0)
            with m.Elif(command.starts):
                m.d.sync += expected.eq(uses(command.new_op, name))
            with m.If(has_turn):
                link(m, words, getattr(core, name))
        return Mux(status.data_in_ready | status.secret_in_ready, queue.words, 0)

    def _refuse_half_words(self, m: Module, queue: Queue, command: "_Command") -> Stream:
        """``queue.o`` for a 64-bit core, which must not take a padded half word for a whole one.

        Every good packet has an even number of the core's words. So where the padding would make
        the number even, one more word follows, and the core answers ``BAD_LENGTH``.
        """
        words = new_stream(queue.o.payload.shape(), "inward_words")
        written, is_padded, extends = Signal(2), Signal(), Signal()
        with m.If(fires(queue.i)):
            ends = queue.i.payload.last
            m.d.sync += [written.eq(Mux(ends, 0, written + 1)), is_padded.eq(ends & (written == 2))]
        with m.If(extends):
            cut_short(m, words)
            m.d.sync += extends.eq(~words.ready)
        with m.Else():
            link(m, queue.o, words, Cat(queue.o.payload.data, queue.o.payload.last & ~is_padded))
            m.d.sync += extends.eq(fires(queue.o) & queue.o.payload.last & is_padded)
        with m.If(command.wiping):
            m.d.sync += [written.eq(0), extends.eq(0)]
        return words

    def _give_words(self, m: Module, port: Decoder, core: Any, command: "_Command") -> Any:
        """The output registers. Returns the number of words that may be read."""
        status = command.status
        queue = Queue(self._built.width, inward=False)
        m.submodules.outward = ResetInserter(command.wiping)(queue)

        # The secret packet may enter the queue only once the host has all of the public packet.
        turns: dict[str, Any] = {"data_out": ("o", command.due["o"])}
        if self.secrets == "bus":
            turns["secret_out"] = "o_secret", ~command.due["o"]

        for register, (name, has_turn) in turns.items():
            valid = status[f"{register}_valid"]
            m.d.comb += valid.eq(queue.o.valid & has_turn & ~command.wiping)
            with m.If(port.read(register, queue.o.payload.data, when=valid)):
                m.d.comb += queue.o.ready.eq(1)
                with m.If(queue.o.payload.last):
                    m.d.sync += command.due[name].eq(0)
            with m.If(has_turn):
                link(m, getattr(core, name), queue.i)

        with m.If(fires(queue.i)):
            m.d.sync += command.unread.eq(1)
        with m.If(fires(queue.o) & queue.o.payload.last | command.wiping):
            m.d.sync += command.unread.eq(0)

        offers = status.data_out_valid | status.secret_out_valid
        m.d.comb += [
            status.last.eq(offers & queue.o.payload.last),
            status.ends.eq(offers & queue.ends),
        ]
        return Mux(offers, queue.words, 0)

    def _lead_secrets_out(self, m: Module, core: Any, command: "_Command") -> None:
        source, sink = secret_ends(m, self, core, draws=~command.erasing, reset=command.aborting)
        m.d.comb += self.core_reset.eq(command.aborting)
        # A wrapped core would take a packet early, and give it to whichever command came next.
        with m.If(command.due["i_secret"]):
            link(m, source, core.i_secret)
        link(m, core.o_secret, sink)
        with m.If(fires(sink) & sink.payload.last):
            m.d.sync += command.due["o_secret"].eq(0)

    def _constants(self) -> dict[str, dict[str, int]]:
        """The fields of the registers that never change."""
        built = self._tester.description if self._tester else self._built
        return {
            "version": VERSION,
            "build": {
                "ops": sum(1 << op for op in built.ops),
                "sizes": sum(1 << params.k for params in built.params),
                "round3": built.params[0].round3,
                "secrets": self.secrets == "bus",
                "word_bytes": built.width // 8,
                "profile": built.profile_number,
                "key_slots": built.key_slots,
            },
            "features": {
                "single_use_keys": built.single_use_keys,
                "masked": built.masked,
                "bus_errors": self.bus_errors,
                "self_test": self._tester is not None,
                "patience": ceil_log2(built.timeout),
                "cores": built.cores,
            },
        }


class _Command:
    """One command, from the write that starts it to ``DONE``.

    Attributes
    ----------
    status
        The register. The block drives the fields that tell of words.
    starts, new_op
        High as a command other than an erasure is written, and its op.
    due : dict of Signal
        By port: its packet has yet to end. The block lowers those of the outputs, once the last
        word has left it.
    erasing, cutting
        The command erases a slot. It does so as a key command whose packet is cut short, which
        leaves the slot empty. The block offers that packet while ``cutting`` is high.
    aborting, wiping
        High for a cycle after ``RESET``, and while the queues are to be held in reset.
    fault, unread
        The block drives these. The second is high while an output packet has begun, and the host
        has not read its last word.
    """

    def __init__(
        self, m: Module, port: Decoder, owner: Owner, core: Any, built: CoreDescription
    ) -> None:
        self.status: Any = Signal(REGISTERS["status"].layout, name="status")
        self.aborting, self.wiping = owner.aborting, Signal(name="wiping")
        self.erasing, self.cutting = Signal(name="erasing"), Signal(name="cutting")
        self.due = {name: Signal(name=f"{name}_due") for name in ("i_secret", *OUTPUTS)}
        self.fault, self.unread = Signal(name="fault"), Signal(name="unread")
        running, offered, done, clean = owner.running, Signal(), Signal(), Signal()
        result = Signal.like(core.status.payload)

        # No word outlasts its command: the queues are wiped after each, before the next can run.
        age = Signal(range(Queue.wipe_cycles + 1))
        wiped = age == Queue.wipe_cycles
        m.d.sync += age.eq(age + ~wiped)
        m.d.comb += [self.wiping.eq(~running | ~wiped), core.cmd.valid.eq(offered & wiped)]

        with m.If(fires(core.cmd)):
            m.d.sync += [offered.eq(0), self.cutting.eq(self.erasing)]
        with m.Elif(core.i_secret.ready):
            m.d.sync += self.cutting.eq(0)
        with m.If(fires(core.i_secret) & core.i_secret.payload.last):
            m.d.sync += self.due["i_secret"].eq(0)
        with m.If(self._start(m, port, owner, core.cmd.payload, built)):
            m.d.sync += [running.eq(1), done.eq(0), offered.eq(1)]

        with m.If(port.write("status")):
            cleared = port.fields("status")
            m.d.sync += [done.eq(done & ~cleared.done), self.fault.eq(self.fault & ~cleared.fault)]
        with m.If(owner.claimed | self.aborting):
            m.d.sync += [done.eq(0), self.fault.eq(0)]

        # A command ends once the host has read all its output. One that fails has none, but for a
        # packet that CORRUPTED has cut short, of which the host may have been promised a burst.
        owed = Mux(
            core.status.payload == Status.OK, self.due["o"] | self.due["o_secret"], self.unread
        )
        m.d.sync += [
            core.status.ready.eq(core.status.valid & ~owed & ~core.status.ready),
            clean.eq(owner.idle & wiped & core.cmd.ready & ~self.aborting),
        ]
        with m.If(self.aborting | fires(core.status)):
            m.d.sync += [running.eq(0), offered.eq(0), self.cutting.eq(0), age.eq(0)]
            m.d.sync += [flag.eq(0) for flag in self.due.values()]
        with m.If(fires(core.status) & ~self.aborting):
            erased = self.erasing & (core.status.payload == Status.BAD_LENGTH)
            m.d.sync += [done.eq(1), result.eq(Mux(erased, Status.OK, core.status.payload))]
        m.d.comb += [
            self.status.busy.eq(running),
            self.status.done.eq(done),
            self.status.fault.eq(self.fault),
            self.status.clean.eq(clean & owner.idle),
            self.status.result.eq(result),
        ]

    def _start(
        self, m: Module, port: Decoder, owner: Owner, cmd: Any, built: CoreDescription
    ) -> Any:
        """Load ``cmd`` from ``COMMAND``, ``ERASE`` or ``START``. Returns a strobe for that."""
        plain, ticketed = port.fields("command"), port.fields("start")
        commands, erases = (owner.unclaimed_write(name) for name in ("command", "erase"))
        starts = owner.write("start", when=owner.idle)
        op, k, slot = (Mux(starts, ticketed[each], plain[each]) for each in ("op", "k", "slot"))
        erases |= starts & ticketed.erase
        self.starts, self.new_op = commands | starts & ~ticketed.erase, op

        key_op = Op.KEYGEN if Op.KEYGEN in built.ops else Op.IMPORT_KEY
        with m.If(self.starts | erases):
            m.d.sync += [
                self.erasing.eq(erases),
                cmd.op.eq(Mux(erases, key_op, op)),
                # Cut down to the core's bits, a wrong slot might be a real one. No core has k = 0.
                cmd.k.eq(Mux(slot < built.key_slots, Mux(erases, built.params[0].k, k), 0)),
                cmd.slot.eq(slot),
            ]
            m.d.sync += [flag.eq(uses(op, name) & ~erases) for name, flag in self.due.items()]
        return self.starts | erases
