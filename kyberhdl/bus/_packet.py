"""The KEM behind one stream of requests and one of replies."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data
from amaranth.utils import ceil_log2

from .._kem.commands import uses
from .._protocol import INPUTS, Op, Status
from ..errors import check_option
from ..params import SEED_BYTES
from ..stream import FIFO, SkidBuffer, Stream, fires, new_stream, packet, stream_in, stream_out
from ..stream._crossing import flushing_of
from ..stream._handshake import link
from ._adapter import Adapter, AXIPinout, Outside
from ._byte_packer import BytePacker, WholeWords, sparse
from ._c_driver import c_driver
from ._packet_format import HEADER, TRAILER, fields_of
from ._ports import check_core, cut_short, lead_out, other_ports, secret_ends, secret_ports
from ._sealed import SelfTester

_NO_OP = 7  # the core takes no packet for it, and answers BAD_COMMAND in its turn

# What a reply must know of its request. With `bad_length`, the header already showed that the
# request is too short or too long. With `not_run`, the core was given _NO_OP for that reason alone.
_PENDING = data.StructLayout({"tag": HEADER["tag"].width, "op": 3, "bad_length": 1, "not_run": 1})


class _Pins(AXIPinout):
    def name(self, stem: list[str], part: str, is_input: bool) -> str:
        if stem in (["s_axis"], ["m_axis"]):
            return f"{stem[0]}_t{part}"
        return super().name(stem, part, is_input)


class PacketKEM(Adapter):
    """A KEM core that takes whole requests on one stream, and gives whole replies on another.

    ``encode_request`` and ``decode_reply`` have their format, and ``last`` is on the final word.
    Each request gets one reply, in order, however wrong it is. Requests may follow each other with
    no gap, and overlap as far as the core lets them. A word moves in every cycle.

    Parameters
    ----------
    core : KEM, KEMPool or a wrapper of one
        It becomes a part of this component. Its ports beyond the usual six, such as ``i_mask``,
        are ports of this one too. While an ``InDomain`` is ``flushing``, this one is reset.
    secrets : str
        With ``"bus"`` the secret packets are in the requests and replies. ``"ports"`` and
        ``"sealed"`` leave them out, and add the ports that ``AXI4LiteKEM`` has for them. A
        sealed build tests itself, and answers ``CORRUPTED`` to every request if it has failed.
    tkeep : bool
        Give both streams the field ``keep``, with a bit for each byte. Null bytes may then come in
        any word of a request, and one that is short or long by even a byte gets ``BAD_LENGTH``.

    Attributes
    ----------
    s_axis : stream in, of ``data``, perhaps ``keep``, and ``last``
        Requests, in words of the core's width.
    m_axis : stream out, of the same
        Replies.
    i_secret, o_secret : streams in and out, ``packet(core.width)``
        With ``secrets="ports"``.
    random, key : streams in and out, of ``core.width`` and 256 bits
        With ``secrets="sealed"``.
    """

    s_axis: Stream
    m_axis: Stream
    i_secret: Stream
    o_secret: Stream
    random: Stream
    key: Stream

    _options = ("secrets", "tkeep")

    def __init__(self, core: Any, *, secrets: str = "bus", tkeep: bool = False) -> None:
        check_core("PacketKEM", core, secrets)
        check_option("tkeep", tkeep, (False, True))
        self.core, self.secrets, self.tkeep = core, secrets, tkeep
        self._built = core.description
        self._tester = SelfTester(core) if secrets == "sealed" else None
        self._served: Any = self._tester or core  # whose six streams the requests reach
        width = self._built.width
        word = sparse(width) if tkeep else packet(width)
        members = {"s_axis": stream_in(word), "m_axis": stream_out(word)}
        super().__init__(members | secret_ports(width, secrets) | other_ports(core))

    def _outside(self) -> Outside:
        secret = "the secret packet, " * (self.secrets == "bus")
        nulls = "null bytes are dropped" if self.tkeep else "every byte of a word counts"
        remarks = (
            f"A request is {fields_of(HEADER)}, {secret}the public packet.",
            f"A reply is the public packet, {secret}{fields_of(TRAILER)}.",
            f"Numbers are little-endian, and {nulls}.",
        )
        driver, wait = c_driver(self._built.params), self._served.description.timeout
        return Outside(_Pins(), remarks, driver=driver, longest_wait=wait)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = self.core
        lead_out(m, self, core, other_ports(core))
        if self._tester:
            self._tester.attach(m, core)
        # Everything but the core, so that a reset in the core's own clock domain clears it.
        framing = Module()
        m.submodules.framing = ResetInserter(flushing_of(core))(framing)
        self._frame(framing)
        return m

    def _frame(self, m: Module) -> None:
        requests, replies = self._requests(m), self._replies(m)
        # An entry for each command that a pool can have in progress, and more.
        depth = 4 << ceil_log2(self._built.in_flight)
        m.submodules.pending = pending = FIFO(_PENDING, depth=depth)
        source, sink = None, replies
        if self.secrets != "bus":
            draws = ~pending.i.payload.bad_length
            source, sink = secret_ends(m, self, self._served, draws=draws)
        self._take_requests(m, requests, source, pending.i)
        self._give_replies(m, replies, sink, pending.o)

    def _requests(self, m: Module) -> Stream:
        """``s_axis`` behind a register. With ``tkeep``, only a request's last word may be short."""
        source, running = self.s_axis, ~flushing_of(self.core)
        if self.tkeep:
            m.submodules.packer = packer = BytePacker(self._built.width, eager=False)
            link(m, source, packer.i, when=running)
            source = packer.o
        m.submodules.requests = buffer = SkidBuffer(source.payload.shape())
        # The buffer copies its input in every cycle, and a host may leave a secret on the wires.
        link(m, source, buffer.i, Mux(source.valid, Value.cast(source.payload), 0), when=running)
        return buffer.o

    def _replies(self, m: Module) -> Stream:
        """A stream of packets, which leads through a register to ``m_axis``."""
        m.submodules.replies = buffer = SkidBuffer(packet(self._built.width))
        keep = [Const(1).replicate(self._built.width // 8)] * self.tkeep
        link(m, buffer.o, self.m_axis, Cat(buffer.o.payload.data, *keep, buffer.o.payload.last))
        return buffer.i

    def _body(self, m: Module, request: Stream, in_header: Value) -> Stream:
        """What follows each header. If it ends in part of a word, the core refuses its length."""
        width = self._built.width
        if self.tkeep:
            m.submodules.whole_words = whole_words = WholeWords(width)
            entry, body = whole_words.i, whole_words.o
        else:
            entry = body = new_stream(packet(width), "body")
        link(m, request, entry, when=~in_header)
        return body

    def _take_requests(
        self, m: Module, request: Stream, secret: Stream | None, pending: Stream
    ) -> None:
        """The core checks the packets' lengths, so it is given whatever there is of them.

        ====================================  ===================================================
        The request                           The core gets
        ====================================  ===================================================
        ends before its slot is whole         _NO_OP, so that no key is lost to a guessed slot
        ends before a packet                  a packet that is cut short
        ends in a packet, or after the last   that packet up to the request's end
        goes on after a header that should    its command, with any secret packet cut short; but
        have ended it                         _NO_OP for ZEROIZE, which could not fail
        ====================================  ===================================================

        ``secret`` is where the secret packets come from, if not from the requests.
        """
        core, built, entry, on_bus = self._served, self._built, pending.payload, secret is None
        # If k never comes, the status is to be BAD_LENGTH and not BAD_COMMAND.
        blank = HEADER.const({"k": built.params[0].k})
        header: Any = Signal(HEADER, init=blank)
        count = Signal(range(8 * SEED_BYTES // built.width))  # words of the header, then of m
        in_header, ended, has_slot, has_header = Signal(), Signal(), Signal(), Signal()
        body = self._body(m, request, in_header)

        with m.If(fires(request)):
            m.d.sync += ended.eq(request.payload.last)
        with m.If(in_header & request.valid | fires(body)):
            m.d.sync += count.eq(count + 1)

        with m.FSM(name="request") as fsm:
            with m.State("HEADER"):
                m.d.comb += request.ready.eq(1)
                with m.If(request.valid):
                    self._load_header(m, request.payload, count, header, has_slot, has_header)
                    with m.If(request.payload.last | (count == HEADER.size // built.width - 1)):
                        m.next = "DECODE"

            with m.State("DECODE"):
                has_body = uses(header.op, *(INPUTS if on_bus else ["i"]))
                bad_length = ~has_header | (has_body == ended)
                zeroizes = header.op == Op.ZEROIZE
                not_run = ~has_slot | bad_length & zeroizes
                sizes = (params.k for params in built.params)
                names_a_key = header.k.matches(*sizes) & (header.slot < built.key_slots)
                is_built = zeroizes | names_a_key & header.op.matches(*sorted(built.ops))
                m.d.sync += [
                    core.cmd.payload.op.eq(Mux(not_run | (header.op > _NO_OP), _NO_OP, header.op)),
                    # Cut down to the core's bits, a wrong k or slot might be real. No k is 0.
                    core.cmd.payload.k.eq(Mux(names_a_key, header.k, 0)),
                    core.cmd.payload.slot.eq(header.slot),
                    entry.bad_length.eq(bad_length),
                    entry.not_run.eq(not_run & is_built),
                    count.eq(0),
                ]
                m.next = "COMMAND"

            with m.State("COMMAND"):
                m.d.comb += [core.cmd.valid.eq(pending.ready), pending.valid.eq(core.cmd.ready)]
                with m.If(fires(core.cmd)):
                    with m.If(uses(entry.op, "i_secret")):
                        m.next = "SECRET"
                    with m.Elif(uses(entry.op, "i")):
                        m.next = "PUBLIC"
                    with m.Else():
                        m.next = "DISCARD"

            with m.State("SECRET"):
                with m.If(entry.bad_length):
                    cut_short(m, core.i_secret)
                with m.Else():
                    link(m, secret or body, core.i_secret)
                    if on_bus:  # m ends by its length, since ek follows it in the same request
                        with m.If(uses(entry.op, "i") & count.all()):
                            m.d.comb += core.i_secret.payload.last.eq(1)
                with m.If(fires(core.i_secret) & core.i_secret.payload.last):
                    with m.If(uses(entry.op, "i")):
                        m.next = "PUBLIC"
                    with m.Else():
                        m.next = "DISCARD"

            with m.State("PUBLIC"):
                with m.If(ended):
                    cut_short(m, core.i)
                with m.Else():
                    link(m, body, core.i)
                with m.If(fires(core.i) & core.i.payload.last):
                    m.next = "DISCARD"

            with m.State("DISCARD"):  # whatever is left of the request
                m.d.comb += body.ready.eq(~ended)
                with m.If(ended):
                    m.d.sync += [header.eq(blank), count.eq(0), has_slot.eq(0), has_header.eq(0)]
                    m.next = "HEADER"

        m.d.comb += [
            in_header.eq(fsm.ongoing("HEADER")),
            entry.tag.eq(header.tag),
            entry.op.eq(core.cmd.payload.op),
        ]

    def _load_header(
        self, m: Module, word: Any, count: Signal, header: Any, has_slot: Signal, has_header: Signal
    ) -> None:
        """Take the bytes of ``word``, and raise each flag with the last byte that it waits for."""
        flags = {HEADER["tag"].offset // 8 - 1: has_slot, HEADER.size // 8 - 1: has_header}
        for n in range(HEADER.size // 8):
            index, lane = divmod(n, self._built.width // 8)
            with m.If((count == index) & (word.keep[lane] if self.tkeep else 1)):
                m.d.sync += header.as_value().word_select(n, 8).eq(word.data.word_select(lane, 8))
                if n in flags:
                    m.d.sync += flags[n].eq(1)

    def _give_replies(self, m: Module, reply: Stream, secret: Stream, pending: Stream) -> None:
        """A command that fails has no packets, so its status ends the wait for them."""
        core, width, entry = self._served, self._built.width, pending.payload
        count = Signal(range(TRAILER.size // width))
        succeeded, refused = (
            core.status.payload == each for each in (Status.OK, Status.BAD_COMMAND)
        )
        bad_length = entry.not_run & refused | entry.bad_length & succeeded
        trailer: Any = Signal(TRAILER)
        m.d.comb += [
            trailer.status.eq(Mux(bad_length, Status.BAD_LENGTH, core.status.payload)),
            trailer.tag.eq(entry.tag),
        ]

        with m.FSM(name="reply"):
            with m.State("PUBLIC"), m.If(pending.valid):
                with m.If(uses(entry.op, "o") & ~core.status.valid):
                    link(m, core.o, reply)
                    m.d.comb += reply.payload.last.eq(0)
                    with m.If(fires(core.o) & core.o.payload.last):
                        m.next = "SECRET"
                with m.Else():
                    m.next = "SECRET"

            with m.State("SECRET"):
                with m.If(uses(entry.op, "o_secret") & ~core.status.valid):
                    # EXPORT_KEY takes no packet, so the core cannot tell that its request was too
                    # long. It gives the key, which is dropped here.
                    with m.If(entry.bad_length):
                        m.d.comb += core.o_secret.ready.eq(1)
                    with m.Else():
                        link(m, core.o_secret, secret)
                    m.d.comb += reply.payload.last.eq(0)
                    with m.If(fires(core.o_secret) & core.o_secret.payload.last):
                        m.next = "TRAILER"
                with m.Else():
                    m.next = "TRAILER"

            with m.State("TRAILER"), m.If(core.status.valid):
                word = trailer.as_value().word_select(count, width)
                m.d.comb += [reply.valid.eq(1), reply.payload.eq(Cat(word, count.all()))]
                with m.If(reply.ready):
                    m.d.sync += count.eq(count + 1)
                    with m.If(count.all()):
                        m.d.comb += [core.status.ready.eq(1), pending.ready.eq(1)]
                        m.next = "PUBLIC"
