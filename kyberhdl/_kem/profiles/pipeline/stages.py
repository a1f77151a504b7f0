"""The stages of the line. Each is public blocks and the streams between them, and nothing else.

A block is ``Buffered`` where a path would else run on through the next: after a block RAM, across
the chip, or back along several ``ready`` signals.
"""

from typing import Any

from amaranth import Module
from amaranth.lib import data
from amaranth.lib.wiring import connect, flipped

from ...._block import Block
from ....cbd import CBD
from ....codec import ByteDecode, ByteEncode, Compress, Decompress, ModulusCheck
from ....keccak import COMMAND, RATE_BYTES, Function, Sponge
from ....ntt import NTT
from ....params import SEED_BYTES, N, Params
from ....parse import MATRIX_SEED, SampleNTT
from ....polymul import PolyAdder, RowMultiplier
from ....stream import (
    FIFO,
    Buffered,
    FixedSequence,
    Fork,
    Frame,
    Gather,
    Gearbox,
    HalfRateBuffer,
    Join,
    Map,
    Merge,
    Replay,
    SkidBuffer,
    Split,
    Stream,
    Unframe,
    Unstalled,
    chain,
    coefficients,
    message,
    packet,
    stream_in,
    stream_out,
)

IN_FLIGHT = 8  # commands: five fill the stages, and the rest let the samplers work ahead
LANES = 4
WORD = 64

_BEAT = coefficients(LANES)
_BEATS = N // LANES  # of a polynomial
_SEED_WORDS = 8 * SEED_BYTES // WORD
_NOISE_WORDS = 256  # e₁ and e₂ of three commands or more: the largest secret, which sets the wipe
_FLUSH = 4  # cycles of reset until the registers before a memory or a transform give it zeros
_BLOCK_CYCLES = 24  # of a sponge, which takes one more for each message


def _words(bits: int) -> int:
    """The words of a polynomial with so many ``bits`` a coefficient."""
    return N * bits // WORD


def _vector(params: Params) -> data.ArrayLayout:
    """A beat of each of k polynomials."""
    return data.ArrayLayout(_BEAT, params.k)


def _queue(depth: int = IN_FLIGHT * _SEED_WORDS) -> Any:
    """By default it holds a seed for each command, and so is never full."""
    return Buffered(FIFO(WORD, depth=depth, memory="block"))


def _without_last() -> Any:
    return Buffered(Map(packet(WORD), WORD, lambda word: word.data))


def _receive(m: Module, port: Stream, sink: Stream, *, width: int, length: int) -> Stream:
    """Pass on each packet's words, cut or padded to ``length`` bytes. Returns whether it fitted."""
    unframe = Unframe(width=width, length=length)
    chain(
        m,
        (flipped(port), sink),
        received=SkidBuffer(packet(width)),
        unframe=unframe,
        widen=Buffered(Gearbox(i_width=width, o_width=WORD)),
    )
    return unframe.fits


def _hashing(blocks: int) -> int:
    return blocks * _BLOCK_CYCLES + 1


class Stage(Block):
    """A part of the line.

    Attributes
    ----------
    interval : int
        The cycles that it needs for a command, if its neighbours never hold it up.
    wipe_cycles : int
        Those of a reset that clears its secrets. Public data may stay.
    """

    interval: int
    wipe_cycles = _FLUSH + _NOISE_WORDS

    def __init__(self, params: Params, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        self._params = params
        super().__init__(
            {name: stream_in(payload) for name, payload in inputs.items()}
            | {name: stream_out(payload) for name, payload in outputs.items()}
        )


class PublicKey(Stage):
    """Hashes ek, and parts it into t̂ and ρ. ``fits`` and ``reduced`` are its two checks."""

    ek: Stream
    digest: Stream
    t: Stream
    rho: Stream
    fits: Stream
    reduced: Stream

    def __init__(self, params: Params, width: int) -> None:
        self._width = width
        hashing = _hashing(params.ek_bytes // RATE_BYTES[Function.SHA3_256] + 1)
        self.interval = max(hashing, 8 * (SEED_BYTES + params.ek_bytes) // width)
        outputs = {"digest": WORD, "t": _vector(params), "rho": WORD, "fits": 1, "reduced": 1}
        super().__init__(params, {"ek": packet(width)}, outputs)

    def elaborate(self, platform: Any) -> Module:
        m, k, size, width = Module(), self._params.k, self._params.ek_bytes, self._width
        m.submodules.fork = fork = Fork(WORD)
        m.submodules.parts = parts = Split(WORD, beats=(k * _words(12), _SEED_WORDS))
        check = ModulusCheck(polynomials=k, lanes=LANES)
        connect(m, _receive(m, self.ek, fork.i, width=width, length=size), flipped(self.fits))
        chain(
            m,
            (fork.o[0], flipped(self.digest)),
            frame=Buffered(Frame(length=size)),
            sponge=Sponge(function="sha3_256"),
            hashed=_without_last(),
        )
        # The sponge takes its words in bursts, and the decoder at a steady pace.
        chain(m, (fork.o[1], parts.i), bursts=Buffered(FIFO(WORD, depth=16)))
        chain(
            m,
            (parts.o[0], flipped(self.t)),
            decode=Buffered(ByteDecode(d=12, lanes=LANES, reduce=False)),
            check=check,
            keys=Buffered(
                Gather(_BEAT, ways=k, beats=_BEATS, depth=IN_FLIGHT * _BEATS, memory="block")
            ),
        )
        chain(m, (parts.o[1], flipped(self.rho)), seeds=_queue())
        connect(m, check.passed, flipped(self.reduced))
        return m


class Coins(Stage):
    """(K, r) ← G(m ‖ H(ek)), and PRF(r, N) for each polynomial of noise, on one sponge.

    ::

        m ─┬─► m ‖ digest ─┬─► sponge ─┬─► key
           │               │           ├─► r ─┐
           │   r ‖ N ──────┘           ├─► for_y
           │   ▲                       └─► for_e
           │   └──────────────────────────────┘
           └─► message
    """

    m: Stream
    digest: Stream
    key: Stream
    for_y: Stream
    for_e: Stream
    message: Stream
    fits: Stream

    def __init__(self, params: Params, width: int) -> None:
        self._width = width
        self._etas = [params.eta1] * params.k + [params.eta2] * (params.k + 1)
        # The first PRF waits for G: for its delay, for K to leave, for five buffers, and for r.
        waiting = Sponge.delay + _SEED_WORDS + 5 + _SEED_WORDS
        blocks = (-(-64 * eta // RATE_BYTES[Function.SHAKE256]) for eta in self._etas)
        self.interval = waiting + sum(map(_hashing, blocks))
        outputs = {"key": packet(width), "for_y": WORD, "for_e": WORD, "message": WORD, "fits": 1}
        super().__init__(params, {"m": packet(width), "digest": WORD}, outputs)

    def elaborate(self, platform: Any) -> Module:
        m, k, width, etas = Module(), self._params.k, self._width, self._etas
        m.submodules.fork = fork = Fork(WORD)
        connect(m, _receive(m, self.m, fork.i, width=width, length=SEED_BYTES), flipped(self.fits))
        chain(m, (fork.o[0], flipped(self.message)), messages=_queue())

        # The sponge's messages: one for G, and then one for each PRF.
        turns = Merge(message(WORD), pattern=[0] + [1] * len(etas), beats="last")
        m.submodules.turns = turns = Buffered(turns)
        m.submodules.for_g = for_g = Merge(WORD, beats=_SEED_WORDS)
        m.submodules.for_prf = for_prf = Merge(WORD, beats=(_SEED_WORDS, 1))
        m.submodules.counter = counter = FixedSequence(WORD, range(len(etas)))
        chain(m, (fork.o[1], for_g.i[0]), unhashed=_queue())
        connect(m, flipped(self.digest), for_g.i[1])
        connect(m, counter.o, for_prf.i[1])
        chain(m, (for_g.o, turns.i[0]), frame_g=Buffered(Frame(length=2 * SEED_BYTES)))
        chain(m, (for_prf.o, turns.i[1]), frame_prf=Buffered(Frame(length=SEED_BYTES + 1)))

        prfs = [{"function": Function.SHAKE256, "length": 64 * eta} for eta in etas]
        m.submodules.hashes = hashes = FixedSequence(
            COMMAND, [{"function": Function.SHA3_512}, *prfs]
        )
        sizes = _SEED_WORDS, _SEED_WORDS, _words(2 * sum(etas[:k])), _words(2 * sum(etas[k:]))
        m.submodules.parts = parts = Split(WORD, ways=4, beats=sizes)
        sponge = Sponge()
        connect(m, hashes.o, sponge.cmd)
        chain(m, (turns.o, parts.i), sponge=sponge, hashed=_without_last())

        key, r, for_y, for_e = parts.o
        chain(
            m,
            (key, flipped(self.key)),
            keys=_queue(),
            narrow=Gearbox(i_width=WORD, o_width=width),
            frame_key=Frame(width=width, length=SEED_BYTES, keep=False),
        )
        chain(m, (r, for_prf.i[0]), r=Replay(WORD, beats=_SEED_WORDS, times=len(etas)))
        chain(m, (for_y, flipped(self.for_y)), y=_queue(64))
        chain(m, (for_e, flipped(self.for_e)), e=_queue(_NOISE_WORDS))
        return m


class Matrix(Stage):
    """Gives the k rows of Âᵀ for each ρ. Each column has a sampler and a queue of its own.

    One entry in 120 needs a fourth block of SHAKE128, and then takes its sampler over twice as
    long. The queues, in which the samplers get ahead, hide that.
    """

    i: Stream
    o: Stream

    def __init__(self, params: Params) -> None:
        self._samplers = [SampleNTT(lanes=LANES, lean=True) for _ in range(params.k)]
        self.interval = params.k * self._samplers[0].interval
        super().__init__(params, {"i": WORD}, {"o": _vector(params)})

    def elaborate(self, platform: Any) -> Module:
        m, k, rho = Module(), self._params.k, MATRIX_SEED["rho"].width
        m.submodules.fork = fork = Fork(rho, ways=k)
        m.submodules.row = row = Buffered(Join(_vector(self._params)))
        chain(
            m,
            (flipped(self.i), fork.i),
            for_each_row=Replay(WORD, beats=_SEED_WORDS, times=k),
            widen=Gearbox(i_width=WORD, o_width=rho),
            rho=HalfRateBuffer(rho),
        )
        for j, sampler in enumerate(self._samplers):
            indices = FixedSequence(MATRIX_SEED["indices"].shape, [[i, j] for i in range(k)])
            m.submodules[f"indices_{j}"] = indices
            m.submodules[f"seed_{j}"] = seed = Join(MATRIX_SEED)
            connect(m, fork.o[j], seed.i.rho)
            connect(m, indices.o, seed.i.indices)
            queue = FIFO(_BEAT, depth=8 * _BEATS, memory="block")
            column = {f"sampler_{j}": Buffered(sampler), f"entries_{j}": queue}
            chain(m, (seed.o, row.i[j]), **column)
        connect(m, row.o, flipped(self.o))
        return m


class Vector(Stage):
    """Samples y from the words of its PRFs, and gives ŷ k + 1 times: for each row, and for t̂."""

    i: Stream
    o: Stream

    def __init__(self, params: Params, arithmetic: dict[str, Any]) -> None:
        self._ntt = NTT(lanes=LANES, direction="forward", **arithmetic)
        self.interval = params.k * _BEATS
        self.wipe_cycles = _FLUSH + max(self._ntt._wipe_cycles, _BEATS)
        super().__init__(params, {"i": WORD}, {"o": _vector(params)})

    def elaborate(self, platform: Any) -> Module:
        m, k, eta = Module(), self._params.k, self._params.eta1
        chain(
            m,
            self,
            narrow=Buffered(Gearbox(i_width=WORD, o_width=2 * eta * LANES)),
            cbd=CBD(eta=eta, lanes=LANES),
            ntt=Buffered(self._ntt),
            gather=Buffered(Gather(_BEAT, ways=k, beats=_BEATS, memory="block")),
            replay=Buffered(
                Replay(_vector(self._params), beats=_BEATS, times=k + 1, memory="block")
            ),
        )
        return m


class Products(Stage):
    """NTT⁻¹ of the inner products of ŷ with each row of the ``matrix``, and then with t̂."""

    matrix: Stream
    t: Stream
    y: Stream
    o: Stream

    def __init__(self, params: Params, arithmetic: dict[str, Any]) -> None:
        rows = RowMultiplier(lanes=LANES, terms=params.k, **arithmetic)
        self._rows: Any = Unstalled(rows)
        self._inverse = NTT(lanes=LANES, direction="inverse", **arithmetic)
        self.interval = (params.k + 1) * _BEATS
        multiplying = rows._wipe_cycles + self._rows._depth
        self.wipe_cycles = _FLUSH + max(multiplying, self._inverse._wipe_cycles)
        super().__init__(params, dict.fromkeys(("matrix", "t", "y"), _vector(params)), {"o": _BEAT})

    def elaborate(self, platform: Any) -> Module:
        m, beats = Module(), (self._params.k * _BEATS, _BEATS)
        m.submodules.turns = turns = Buffered(Merge(_vector(self._params), beats=beats))
        m.submodules.rows = rows = self._rows
        connect(m, flipped(self.matrix), turns.i[0])
        connect(m, flipped(self.t), turns.i[1])
        connect(m, turns.o, rows.a)
        connect(m, flipped(self.y), rows.b)
        chain(m, (rows.o, flipped(self.o)), inverse=Buffered(self._inverse))
        return m


class Ciphertext(Stage):
    """Adds the noise to the ``products``, and the message to the last, and encodes them as c.

    ::

        for_e ─► CBD ─┐      ┌─ u ───────────► Compress ─► ByteEncode ─┐
                      ▼      │                                         ├─► c
        products ───► + ─────┴─► + ─── v ────► Compress ─► ByteEncode ─┘
                                 ▲
        message ─► ByteDecode ─► Decompress
    """

    products: Stream
    for_e: Stream
    message: Stream
    c: Stream

    def __init__(self, params: Params, width: int) -> None:
        self._width = width
        sending = 8 * (params.ciphertext_bytes + SEED_BYTES) // width
        self.interval = max((params.k + 1) * _BEATS, sending)
        inputs = {"products": _BEAT, "for_e": WORD, "message": WORD}
        super().__init__(params, inputs, {"c": packet(width)})

    def elaborate(self, platform: Any) -> Module:
        m, width = Module(), self._width
        k, eta, du, dv = (getattr(self._params, name) for name in ("k", "eta2", "du", "dv"))
        m.submodules.plus_e = plus_e = Buffered(PolyAdder(lanes=LANES))
        m.submodules.parts = parts = Split(_BEAT, beats=(k * _BEATS, _BEATS))
        m.submodules.plus_mu = plus_mu = Buffered(PolyAdder(lanes=LANES))
        m.submodules.whole = whole = Buffered(Merge(WORD, beats=(k * _words(du), _words(dv))))
        connect(m, flipped(self.products), plus_e.a)
        chain(
            m,
            (flipped(self.for_e), plus_e.b),
            narrow_e=Buffered(Gearbox(i_width=WORD, o_width=2 * eta * LANES)),
            cbd=Buffered(CBD(eta=eta, lanes=LANES)),
        )
        connect(m, plus_e.o, parts.i)
        chain(
            m,
            (parts.o[0], whole.i[0]),
            compress_u=Buffered(Compress(d=du, lanes=LANES)),
            encode_u=ByteEncode(d=du, lanes=LANES),
            c1=_queue(),  # so that the line moves on while K and the status before it leave
        )
        connect(m, parts.o[1], plus_mu.a)
        chain(
            m,
            (flipped(self.message), plus_mu.b),
            decode_m=Buffered(ByteDecode(d=1, lanes=LANES)),
            decompress_m=Decompress(d=1, lanes=LANES),
        )
        chain(
            m,
            (plus_mu.o, whole.i[1]),
            compress_v=Buffered(Compress(d=dv, lanes=LANES)),
            encode_v=Buffered(ByteEncode(d=dv, lanes=LANES)),
        )
        chain(
            m,
            (whole.o, flipped(self.c)),
            narrow=Gearbox(i_width=WORD, o_width=width),
            frame=Frame(width=width, length=self._params.ciphertext_bytes, keep=False),
        )
        return m
