"""The top level of a bitstream."""

from typing import Any

from amaranth import ClockDomain, Module, Signal
from amaranth.lib import io, wiring
from amaranth.lib.wiring import Out

from ..block import Block
from .boards import Board
from .clocks import Clock, Clocking
from .selftest import SelfTest
from .workload import Workload

__all__ = ["Chip", "Top"]


class Top(Block):
    """A ``core`` and its power-up self test: all of a bitstream that needs no board."""

    passed: Signal
    failed: Signal

    def __init__(self, core: Any, workload: Workload) -> None:
        self._core, self._workload = core, workload
        super().__init__({"passed": Out(1), "failed": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = self._core
        m.submodules.test = test = SelfTest(self._core.signature, self._workload)
        wiring.connect(m, test.core, self._core)
        m.d.comb += [self.passed.eq(test.passed), self.failed.eq(test.failed)]
        return m


class Chip(Block):
    """A ``Top`` with a board's clock and pins."""

    def __init__(self, top: Top, board: Board, clock: Clock) -> None:
        self._top, self._board, self._clock = top, board, clock
        super().__init__({})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.submodules.clocking = Clocking(self._clock)
        m.submodules.top = top = self._top
        for pin, lit in zip(self._board.leds(platform), (top.failed, top.passed)):
            led: Any = io.Buffer("o", pin)
            m.submodules += led
            m.d.comb += led.o.eq(lit)
        return m
