"""The units that run a program's hashes through one sponge."""

from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import flipped

from ..._block import Block
from ...keccak import COMMAND, Function, Sponge
from ...stream import (
    FIFO,
    Gearbox,
    HeldCommand,
    Stream,
    coefficients,
    fires,
    message,
    packet,
    stream_in,
    stream_out,
)
from ...stream._handshake import link
from ..profile import Plan
from ..program.addresses import Channel
from ..program.programs import Program
from ..program.steps import CHUNK_BITS, Hash, SampleMatrix, Span, Step
from .matrix import USUAL_BYTES, MatrixSampler
from .unit import REGISTERS_WIPE, Unit, connect, memory_wipe

JOB = ["function", "chunks", "suffixed", "suffix", "matrix", "transposed"]
_MOST_IN_SPONGE = 4  # hashes at once: one commanded, one coming in, one permuting, one going out
# A flip in a sponge's input or its constants only gives another hash, so those are not guarded.
_OUTPUT_CONTROL = r"(?!sponge\.(source\.|.*round_constant|.*last_byte)).*"
_DIGEST = Channel("digest", lambda step: step.into if isinstance(step, Hash) else [])


def job_of(step: Hash | SampleMatrix) -> dict[str, Any]:
    if isinstance(step, SampleMatrix):
        return {"function": Function.SHAKE128, "suffixed": 1, "matrix": 1} | {
            "transposed": step.transposed
        }
    chunks, suffixed = sum(span.size for span in step.into), step.suffix is not None
    return {"function": step.function, "chunks": chunks, "suffixed": suffixed} | {
        "suffix": step.suffix or 0
    }


def _parts(step: Step) -> list[Span]:
    return step.parts if isinstance(step, Hash) else []


class MessageFeeder(Block):
    """Gives a sponge the ``cmd`` of each ``job``, and at ``o`` its message: ``body``, then suffix.

    The suffix is up to two bytes, which the job's ``keep`` marks: the PRF's counter, G's k, or a
    matrix entry's indices. The job is taken when its message ends.
    """

    job: Stream
    body: Stream
    cmd: Stream
    o: Stream

    def __init__(self, width: int) -> None:
        job = data.StructLayout({"command": COMMAND, "suffix": 16, "keep": 2})
        inputs = {"job": stream_in(job), "body": stream_in(packet(width))}
        super().__init__(inputs | {"cmd": stream_out(COMMAND), "o": stream_out(message(width))})

    def offer(self, m: Module, job: Any, valid: Value) -> None:
        """Drive ``job`` from an entry of a hasher's table."""
        m.d.comb += [
            self.job.valid.eq(valid),
            self.job.payload.command.function.eq(job.function),
            self.job.payload.command.length.eq(job.chunks * (CHUNK_BITS // 8)),
            self.job.payload.suffix.eq(job.suffix),
            self.job.payload.keep.eq(job.suffixed),
        ]

    def elaborate(self, platform: Any) -> Module:
        m, job, body, word = Module(), self.job.payload, self.body.payload, self.o.payload
        in_body, in_suffix = Signal(), Signal()
        m.d.comb += [
            self.cmd.valid.eq(self.job.valid & ~in_body & ~in_suffix),
            self.cmd.payload.eq(job.command),
            self.o.valid.eq(in_suffix | in_body & self.body.valid),
            word.data.eq(Mux(in_suffix, job.suffix, body.data)),
            word.keep.eq(Mux(in_suffix, job.keep, Const(-1, len(word.keep)))),
            word.last.eq(in_suffix | body.last & ~job.keep[0]),
            self.body.ready.eq(in_body & self.o.ready),
            self.job.ready.eq(fires(self.o) & word.last),
        ]
        with m.If(fires(self.cmd)):
            m.d.sync += in_body.eq(1)
        with m.Elif(fires(self.o) & (in_suffix | body.last)):
            m.d.sync += [in_body.eq(0), in_suffix.eq(~word.last)]
        return m


def _continuations(program: Program) -> list[Hash]:
    """The hashes whose message ends with the chunk that the step before them has just given."""
    return [
        step
        for before, step in pairwise(program.steps)
        if isinstance(before, Hash) and isinstance(step, Hash)
        if step.parts[-1] == before.into[-1] and step.parts[-1].size == 1
    ]


class Hasher(Unit):
    """Gives the ``digest`` of each ``message``, for a store that is wider than its ``sponge``.

    A hash often continues the one before: G takes H(ek), and the first PRF takes G's second half.
    Everything waits for that chunk, so it goes to the store but is not read back from there::

        message ─► narrow ─┬─► feeder ─► sponge ─┬─► widen ─► digest
                           └────── shortcut ◄────┘
    """

    guarded_control = _OUTPUT_CONTROL

    message: Stream
    digest: Stream

    def __init__(self, plan: Plan, sponge: Sponge) -> None:
        self._sponge, self._width = sponge, len(sponge.i.payload.data)
        self._chunk_words = CHUNK_BITS // self._width
        # Equal steps of two programs may differ in this, so they are known by their identity.
        self._continuing = {id(step) for each in plan.programs for step in _continuations(each)}
        super().__init__(
            plan,
            {},
            reads=[Channel("message", self._stored_parts, framed=True)],
            writes=[_DIGEST],
            wipe_cycles=REGISTERS_WIPE + memory_wipe(self._chunk_words),
        )

    def _stored_parts(self, step: Step) -> list[Span]:
        return _parts(step)[:-1] if id(step) in self._continuing else _parts(step)

    def _jobs(self, program: Program) -> Iterator[dict[str, Any]]:
        for step in program.of(Hash):
            continues, unstored = id(step) in self._continuing, not self._stored_parts(step)
            yield job_of(step) | {"continues": continues, "unstored": unstored}

    def _passed_on(self, program: Program) -> Iterator[bool]:
        """For each chunk of each digest, whether it takes the shortcut."""
        for step, following in zip_longest(program.of(Hash), program.of(Hash)[1:]):
            yield from [False] * (sum(span.size for span in step.into) - 1)
            yield id(following) in self._continuing

    def elaborate(self, platform: Any) -> Module:
        m, word, width = Module(), self.plan.word, self._width
        m.submodules.narrow = narrow = Gearbox(i_width=word, o_width=width, framed=True)
        m.submodules.feeder = feeder = MessageFeeder(width)
        m.submodules.sponge = sponge = self._sponge
        m.submodules.widen = widen = Gearbox(i_width=width, o_width=word)
        # It is never full, since a hash has taken its chunk before it gives the next one.
        m.submodules.shortcut = shortcut = FIFO(packet(width), depth=self._chunk_words)
        jobs = self.play(m, "jobs", [*JOB, "continues", "unstored"], self._jobs).o
        feeder.offer(m, jobs.payload, jobs.valid)
        connect(m, flipped(self.message), narrow.i, feeder.cmd, sponge.cmd, feeder.o, sponge.i)
        connect(m, widen.o, flipped(self.digest))

        job, body, has_stored_parts = jobs.payload, feeder.body, Signal()
        stored = narrow.o.payload
        with m.If(job.unstored | has_stored_parts):
            link(m, shortcut.o, body)
        with m.Else():
            link(m, narrow.o, body, Cat(stored.data, stored.last & ~job.continues))
        with m.If(jobs.ready):
            m.d.sync += has_stored_parts.eq(0)
        with m.Elif(fires(narrow.o) & stored.last):
            m.d.sync += has_stored_parts.eq(job.continues)

        table = self.play(m, "passed_on", 1, self._passed_on)
        passed_on = HeldCommand(m, table.o, self._chunk_words)
        link(m, sponge.o, widen.i, sponge.o.payload.data)
        m.d.comb += [
            jobs.ready.eq(feeder.job.ready),
            passed_on.step.eq(fires(sponge.o)),
            shortcut.i.valid.eq(passed_on.step & passed_on.payload),
            shortcut.i.payload.eq(sponge.o.payload),
        ]
        return m


def _parts_or_rho(step: Step) -> list[Span]:
    return [step.rho] if isinstance(step, SampleMatrix) else _parts(step)


def _jobs(program: Program) -> Iterator[dict[str, Any]]:
    return (job_of(step) for step in program.steps if isinstance(step, Hash | SampleMatrix))


class MatrixHasher(Unit):
    """Gives the ``digest`` of each ``message``, and samples the ``matrix`` on the same ``sponge``.

    The sponge's words are as wide as the store's.
    """

    guarded_control = rf"(?!sampler\.){_OUTPUT_CONTROL}"

    message: Stream
    digest: Stream
    matrix: Stream

    def __init__(self, plan: Plan, sponge: Sponge) -> None:
        self._sponge = sponge
        self._sampler = MatrixSampler(
            word=plan.word, lanes=plan.lanes, candidates=plan.profile.candidates, memory=plan.memory
        )
        super().__init__(
            plan,
            {"matrix": stream_out(coefficients(plan.lanes))},
            reads=[Channel("message", _parts_or_rho, framed=True)],
            writes=[_DIGEST],
            wipe_cycles=self._sampler.wipe_cycles,
            brief_wipe_cycles=REGISTERS_WIPE,
        )

    def elaborate(self, platform: Any) -> Module:
        m, sponge, feeder = Module(), self._sponge, MessageFeeder(self.plan.word)
        m.submodules.sampler = sampler = self._sampler
        m.submodules.sponge = ResetInserter(sampler.flush)(sponge)
        m.submodules.feeder = ResetInserter(sampler.flush)(feeder)
        jobs = self.play(m, "jobs", JOB, _jobs).o
        job, entry = jobs.payload, sampler.request.payload
        wiring.connect(m, sampler.o, flipped(self.matrix))
        connect(m, feeder.cmd, sponge.cmd, feeder.o, sponge.i)
        m.d.comb += [
            sampler.active.eq(jobs.valid & job.matrix),
            sampler.transposed.eq(job.transposed),
            sampler.k.eq(self.run.k),
            sampler.rho.valid.eq(self.message.valid),
            sampler.rho.payload.eq(self.message.payload),
            sponge.stop.eq(sampler.stop),
        ]

        # The digests that are still to come out, counted in unary. While there are any, the
        # sponge's output is a digest; after them it is the matrix.
        digests = Signal(_MOST_IN_SPONGE)
        begun, ended = fires(sponge.cmd) & ~job.matrix, fires(self.digest) & sponge.o.payload.last
        with m.If(begun & ~ended):
            m.d.sync += digests.eq(Cat(1, digests))
        with m.Elif(ended & ~begun):
            m.d.sync += digests.eq(digests[1:])
        m.d.comb += [
            self.digest.payload.eq(sponge.o.payload.data),
            self.digest.valid.eq(sponge.o.valid & digests[0]),
            sampler.squeezed.payload.eq(sponge.o.payload),
            sampler.squeezed.valid.eq(sponge.o.valid & ~digests[0]),
            sponge.o.ready.eq(Mux(digests[0], self.digest.ready, sampler.squeezed.ready)),
        ]

        # The matrix is a single job, during which the sampler requests a hash for each entry.
        feeder.offer(m, job, jobs.valid & ~digests[-1])
        body, asked = feeder.body, feeder.job
        with m.If(job.matrix):
            m.d.comb += [
                asked.valid.eq(sampler.request.valid),
                asked.payload.command.length.eq(Mux(entry.open_ended, 0, USUAL_BYTES)),
                asked.payload.suffix.eq(entry.indices),
                asked.payload.keep.eq(0b11),
                sampler.request.ready.eq(asked.ready),
                body.valid.eq(sampler.seed.valid),
                body.payload.eq(sampler.seed.payload),
                sampler.seed.ready.eq(body.ready),
                self.message.ready.eq(sampler.rho.ready),
                jobs.ready.eq(sampler.finished),
            ]
        with m.Else():
            m.d.comb += [
                body.valid.eq(self.message.valid),
                body.payload.eq(self.message.payload),
                self.message.ready.eq(body.ready),
                jobs.ready.eq(asked.ready),
            ]
        return m
