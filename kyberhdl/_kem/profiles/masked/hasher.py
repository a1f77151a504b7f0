"""The hashes whose input has a secret in it."""

from collections.abc import Iterator
from typing import Any

from amaranth import Cat, Const, Module

from ....masked import MaskedSponge
from ....stream import Merge, Split, Stream, packet, stream_out
from ....stream._handshake import link
from ...profile import Plan
from ...program.programs import Program
from ...program.steps import Hash
from ...units.hasher import JOB, MessageFeeder, job_of
from .places import SHARE_BITS, Places, channel
from .unit import WORD, ShareUnit, add_switch, buffer

_SECRET, _PUBLIC = range(2)


def _hashes(program: Program) -> list[Hash]:
    places = Places(program)
    return [step for step in program.of(Hash) if places.secrets(step.parts)]


def _parts(program: Program) -> Iterator[dict[str, int]]:
    """Where each message's words come from: the secret parts first, then any public ones."""
    places = Places(program)
    for step in _hashes(program):
        secrets = places.secrets(step.parts)
        assert step.parts[: len(secrets)] == secrets
        yield {"way": _SECRET, "final": step.parts == secrets}
        if step.parts != secrets:
            yield {"way": _PUBLIC, "final": True}


class ShareHasher(ShareUnit):
    """Gives the ``digest`` of each ``message``, in Boolean shares, from one ``MaskedSponge``.

    A message may end in ``public_parts``, such as the ciphertext in J(z ‖ c). Those words come from
    the public store, and enter as share 0, with zero for share 1. Key generation's G gives the
    public ρ beside the secret σ: ρ leaves at ``rho_shares``, to be joined.
    """

    guarded_control = ".*"  # It has no narrow register of shares.

    message: Stream
    public_parts: Stream
    digest: Stream
    rho_shares: Stream

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            {"rho_shares": stream_out(WORD)},
            share_reads=[channel("message", framed=True)],
            share_writes=[channel("digest")],
            reads=[channel("public_parts", framed=True, queue="message")],
        )

    def _outputs(self, program: Program) -> Iterator[tuple[int, int]]:
        places = Places(program)
        for span in (span for step in _hashes(program) for span in step.into):
            yield _SECRET if places.is_secret(span) else _PUBLIC, span.size * self.plan.burst

    def elaborate(self, platform: Any) -> Module:
        m, merge = Module(), Merge(packet(WORD), pattern="cmd", beats="last")
        part, public_parts = (
            add_switch(m, self, "merge", merge, ["final"], _parts),
            self.public_parts.payload,
        )
        link(m, self.message, merge.i[_SECRET])
        link(
            m,
            self.public_parts,
            merge.i[_PUBLIC],
            Cat(public_parts.data, Const(0, SHARE_BITS), public_parts.last),
        )

        # The feeder treats both shares as one wide word, so a public suffix lands in share 0.
        m.submodules.feeder = feeder = MessageFeeder(WORD)
        jobs = self.play(m, "jobs", JOB, lambda program: map(job_of, _hashes(program))).o
        feeder.offer(m, jobs.payload, jobs.valid)
        m.d.comb += jobs.ready.eq(feeder.job.ready)
        body, word = merge.o.payload, feeder.o.payload
        link(m, merge.o, feeder.body, Cat(body.data, body.last & part.final))

        sponge = self.gadget(m, "sponge", MaskedSponge(), "keccak")
        link(m, feeder.cmd, sponge.cmd)
        shares = Cat(word.data, word.keep[: SHARE_BITS // 8], word.last)
        buffer(m, "absorbed", feeder.o, sponge.i, shares)
        split = self.counted_switch(m, "split", Split, WORD, 2, self._outputs)
        buffer(m, "squeezed", sponge.o, split.i)
        link(m, split.o[_SECRET], self.digest)
        link(m, split.o[_PUBLIC], self.rho_shares)
        return m
