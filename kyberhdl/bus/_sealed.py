"""What stands between a sealed build's adapter and its core, so that the core is tested first.

No software sees the secrets of a sealed build, so none can give it known answers. It must test
itself from inside::

                    ┌─ while the test runs, nothing is ready       DigestTest ──┐
    adapter's side ─┼─ once it has passed ─────────────────────► PairwiseCheck ─┴─► core
                    └─ once either has failed, every command gets CORRUPTED
"""

from dataclasses import replace
from typing import Any

from amaranth import Module, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .._block import Block
from .._kem.commands import follow_command
from .._kem.secrets import SEED_TIMEOUT
from .._protocol import Op, Status
from ..stream import Stream
from ..stream._crossing import flushing_of
from ._digest import DigestTest
from ._pairwise import PairwiseCheck
from ._ports import SERVED, link_core


class SelfTester(Block):
    """A core's six streams, which reach the one at ``core`` only once it has passed its self test.

    The test starts at each reset. It has no timeout, since it cannot know how slow the core's own
    clock or its masks are: if the core hangs, there is no verdict and nothing is served.

    Attributes
    ----------
    passed, failed : Signal, out
        The verdict. It turns to ``failed`` with any ``CORRUPTED``, such as that of a new key
        which has failed its pairwise check.
    description : CoreDescription
        That of ``kem``, with a ``timeout`` that allows for the test and for a silent generator.
    """

    cmd: Stream
    i_secret: Stream
    i: Stream
    o: Stream
    o_secret: Stream
    status: Stream
    core: Any
    passed: Signal
    failed: Signal

    def __init__(self, kem: Any) -> None:
        built = kem.description
        streams = wiring.Signature({name: kem.signature.members[name] for name in SERVED})
        # No key passes whole, in or out, and one slot in each core shows that it computes.
        tested = replace(
            built,
            ops=built.ops - {Op.IMPORT_KEY, Op.EXPORT_KEY},
            key_slots=min(built.key_slots, built.cores),
        )
        self._test = DigestTest(streams, tested, timeout_bits=None)
        self._check = PairwiseCheck(streams, built) if Op.KEYGEN in built.ops else None
        timeout = (self._test.commands + 1) * built.timeout + SEED_TIMEOUT
        self.description = replace(built, timeout=timeout)
        super().__init__(
            {**streams.members, "core": In(streams), "passed": Out(1), "failed": Out(1)}
        )

    def attach(self, m: Module, kem: Any, *, reset: Any = 0) -> None:
        """Become a part of ``m``, in front of ``kem``. ``reset`` is high whenever that is reset."""
        m.submodules.self_tester = ResetInserter(Value.cast(reset) | flushing_of(kem))(self)
        link_core(m, self.core, kem)

    def elaborate(self, platform: Any) -> Module:
        m, core = Module(), self.core
        m.submodules.test = test = self._test
        if check := self._check:
            m.submodules.pairwise = check
        with m.If(test.failed | (check.failed if check else 0)):
            self._refuse(m)
        with m.Elif(test.passed):
            link_core(m, self, check or core)
        with m.If(~test.passed):
            link_core(m, test.core, core)
        if check:
            with m.Else():
                link_core(m, check.core, core)

        with m.If(test.failed | self.status.valid & (self.status.payload == Status.CORRUPTED)):
            m.d.sync += self.failed.eq(1)
        m.d.comb += self.passed.eq(test.passed & ~self.failed)
        return m

    def _refuse(self, m: Module) -> None:
        """Take each command and its packets as the core would, and answer ``CORRUPTED``."""
        is_owed, due = follow_command(m, self)
        m.d.comb += [
            self.cmd.ready.eq(~is_owed),
            self.status.valid.eq(is_owed & ~due["i_secret"] & ~due["i"]),
            self.status.payload.eq(Status.CORRUPTED),
        ]
        m.d.comb += [getattr(self, name).ready.eq(is_due) for name, is_due in due.items()]
