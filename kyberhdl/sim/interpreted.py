"""A bench on Amaranth's simulator, for machines without a C++ compiler."""

from dataclasses import dataclass, field
from random import Random
from typing import Any

from amaranth import ResetInserter, Signal, Value

from .bench import PATIENCE, Bench, StreamError, Traffic
from .streams import simulator

__all__ = ["InterpretedBench"]


@dataclass
class _Work:
    """``count`` words to move. ``offered`` is the word that waits to be taken, if one does."""

    words: list[int]
    count: int
    pause: float
    rng: Random
    cycles: list[int] = field(default_factory=list)
    offered: int | None = None

    @property
    def unfinished(self) -> bool:
        return len(self.cycles) < self.count

    def is_willing(self) -> bool:
        return self.unfinished and self.rng.random() >= self.pause


class InterpretedBench(Bench):
    """Needs no compiler, and is hundreds of times as slow. It sees ports only."""

    def __init__(self, dut: Any) -> None:
        super().__init__(dut)
        self._work: dict[str, _Work] = {}
        self._samples: list[dict[str, int]] = []
        self._cycle, self._in_reset, self._reset = 0, False, Signal()
        self._simulator = simulator(ResetInserter(self._reset)(dut))
        self._simulator.add_testbench(self._drive)

    @property
    def cycle(self) -> int:
        return self._cycle

    def run(self, *ports: str, until: str | None = None, patience: int = PATIENCE) -> None:
        idle = 0
        while (waiting := [p for p in ports if self._work[p].unfinished]) or (until and not ports):
            pins = self._tick()
            if until and pins[until]:
                return
            moved = any(work.cycles[-1:] == [self._cycle - 1] for work in self._work.values())
            idle = 0 if moved else idle + 1
            if idle > patience:
                raise StreamError.hung(patience, waiting or [str(until)])

    def step(self, cycles: int = 1) -> None:
        for _ in range(cycles):
            self._tick()

    def reset(self, cycles: int = 1) -> None:
        for work in self._work.values():
            work.count, work.offered = len(work.cycles), None
        self._in_reset = True
        self.step(cycles)
        self._in_reset = False

    def moved(self, port: str) -> tuple[list[int], list[int]]:
        work = self._work[port]
        return work.words[: len(work.cycles)], list(work.cycles)

    def _send(self, port: str, words: list[int], traffic: Traffic) -> None:
        self._work[port] = _Work(words, len(words), traffic.gaps, traffic.generator(port))

    def _accept(self, port: str, count: int, traffic: Traffic) -> None:
        self._work[port] = _Work([], count, traffic.stalls, traffic.generator(port))

    def _tick(self) -> dict[str, int]:
        """Run one cycle, and give what each port showed in it."""
        while not self._samples:
            self._simulator.advance()
        pins, self._cycle = self._samples.pop(), self._cycle + 1
        for port, work in self._work.items():
            word = pins[f"{port}__payload"] if pins[f"{port}__valid"] else None
            if work.offered not in (None, word):
                raise StreamError.withdrawn(f"in cycle {self._cycle - 1}, a word at {port}")
            ready = pins[f"{port}__ready"]
            work.offered = None if ready or self._in_reset else word
            if ready and word is not None:
                work.cycles.append(self._cycle - 1)
                if port in self.outputs:
                    work.words.append(word)
        return pins

    async def _drive(self, ctx: Any) -> None:
        pins = [value.as_unsigned() for value, _ in self._ports.values()]
        while True:
            await ctx.delay(1e-9)  # `advance` returns before this ends, so new work is seen
            ctx.set(self._reset, self._in_reset)
            for port, work in self._work.items():
                if port in self.outputs:
                    ctx.set(self.outputs[port].ready, work.is_willing())
                elif work.offered is None:
                    stream, willing = self.inputs[port], work.is_willing()
                    ctx.set(stream.valid, willing)
                    ctx.set(Value.cast(stream.payload), willing and work.words[len(work.cycles)])
            _, _, *values = await ctx.tick().sample(*pins)
            self._samples.append(dict(zip(self._ports, values)))
