"""The options and ports that every architecture of the transform has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from amaranth import Const, Module, Mux, Value
from amaranth.lib import enum

from ..._block import Block
from ...butterfly import Butterfly
from ...errors import check_option
from ...memory import MEMORIES
from ...params import N
from ...stream import HeldCommand, Stream, coefficients, stream_in, stream_out

_BUTTERFLY_KINDS = {"forward": "ct", "inverse": "gs", "both": "both"}  # by direction


class Direction(enum.Enum, shape=1):
    """Which way one polynomial is transformed."""

    FORWARD = 0
    INVERSE = 1


@dataclass(frozen=True)
class Options:
    """The options of ``NTT``, with their defaults."""

    lanes: int = 2
    direction: str = "forward"
    reducer: str = "barrett"
    multiplier: str = "dsp"
    stages: int | None = None
    memory: str = "auto"

    @property
    def beats(self) -> int:
        return N // self.lanes

    @property
    def inverses(self) -> tuple[bool, ...]:
        """For each direction that is built, whether it is the inverse."""
        return (False, True) if self.direction == "both" else (self.direction == "inverse",)

    def butterfly(self, variant: type[Butterfly] = Butterfly) -> Butterfly:
        kind = _BUTTERFLY_KINDS[self.direction]
        return variant(
            kind=kind, reducer=self.reducer, multiplier=self.multiplier, stages=self.stages
        )


class Architecture(Block, ABC):
    """Checks the ``Options``, and has ``i``, ``o`` and, for both directions, ``cmd``."""

    i: Stream
    o: Stream
    cmd: Stream
    delay: int
    latency: int
    interval: float
    _wipe_cycles: int
    _LANES: tuple[int, ...] = (2, 4)

    def __init__(self, **given: Any) -> None:
        self._options = options = Options(**given)
        check_option("lanes", options.lanes, self._LANES)
        check_option("direction", options.direction, _BUTTERFLY_KINDS)
        check_option("memory", options.memory, MEMORIES)
        self._plan()
        beat = coefficients(options.lanes)
        ports = {"i": stream_in(beat), "o": stream_out(beat)}
        commands = {"cmd": stream_in(Direction)} if options.direction == "both" else {}
        super().__init__(ports | commands)

    @abstractmethod
    def _plan(self) -> None:
        """Create the parts, and state the timing."""

    def _admit(self, m: Module) -> tuple[Stream, Value]:
        """The beats at ``i`` whose direction is known, and whether each is to be inverted."""
        if self._options.direction != "both":
            return self.i, Const(self._options.direction == "inverse")
        command = HeldCommand(m, self.cmd, self._options.beats)
        commanded = command.admit(self.i)
        commanded.payload = self.i.payload
        return commanded, command.payload == Direction.INVERSE


def pick(inverse: Value, choices: Sequence[Value]) -> Value:
    """Choose by direction, where there is a choice for each of the options' ``inverses``."""
    return choices[0] if len(choices) == 1 else Mux(inverse, choices[1], choices[0])
