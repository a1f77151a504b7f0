"""A test bench that keeps a design running between calls, whichever simulator is behind it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random
from typing import Any

from amaranth import Const, ShapeCastable, Value
from amaranth.lib import wiring

from ..errors import check_option
from ..stream import Stream

__all__ = ["FULL_SPEED", "PATIENCE", "Bench", "StreamError", "Traffic"]

PATIENCE = 5000  # cycles in which nothing moves, before a design counts as hung


class StreamError(AssertionError):
    """A block broke a stream rule, hung, or gave more than was expected."""

    @classmethod
    def withdrawn(cls, word: str) -> "StreamError":
        return cls(f"{word} changed or was withdrawn before it was taken")

    @classmethod
    def hung(cls, patience: int, unfinished: list[str]) -> "StreamError":
        return cls(f"nothing moved for {patience} cycles; unfinished: {unfinished}")

    @classmethod
    def surplus(cls, port: str, count: int) -> "StreamError":
        return cls(f"{port} offered more than {count} words")


@dataclass(frozen=True)
class Traffic:
    """How a test bench paces its streams.

    ``gaps`` is the chance that an input waits a cycle before it offers a word, and ``stalls`` the
    chance that an output is refused in a cycle. The same ``seed`` gives the same pattern.
    """

    gaps: float = 0.0
    stalls: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, chance in (("gaps", self.gaps), ("stalls", self.stalls)):
            if not 0 <= chance < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {chance!r}")

    def generator(self, port: str) -> Random:
        """The chance behind the pattern at one port."""
        return Random(f"{self.seed} {port}")


FULL_SPEED = Traffic()


class Bench(ABC):
    """Give streams their work with ``send`` and ``accept``, ``run``, and see what has ``moved``.

    Ports are named as Amaranth names them: ``i``, or ``bus__r`` for one inside an interface.
    """

    def __init__(self, dut: Any) -> None:
        self.inputs: dict[str, Stream] = {}
        self.outputs: dict[str, Stream] = {}
        self._ports: dict[str, tuple[Value, bool]] = {}
        for path, member, value in dut.signature.flatten(dut):
            is_input = member.flow == wiring.In
            self._ports["__".join(map(str, path))] = Value.cast(value), is_input
            port = dut
            for part in path[:-1]:
                port = port[part] if isinstance(part, int) else getattr(port, part)
            if path[-1] == "valid" and hasattr(port, "ready") and hasattr(port, "payload"):
                streams = self.inputs if is_input else self.outputs
                streams["__".join(map(str, path[:-1]))] = port

    @property
    @abstractmethod
    def cycle(self) -> int:
        """The number of cycles so far."""

    def send(self, port: str, words: Iterable[Any], traffic: Traffic = FULL_SPEED) -> None:
        """Offer ``words`` at an input from now on, in place of any that it has not yet taken."""
        check_option("port", port, self.inputs)
        payload = self.inputs[port].payload
        shape, mask = payload.shape(), 2 ** len(Value.cast(payload)) - 1
        bits = [
            (word if isinstance(word, int) else Const.cast(Const(word, shape)).value) & mask
            for word in words
        ]
        self._send(port, bits, traffic)

    def accept(self, port: str, count: int, traffic: Traffic = FULL_SPEED) -> None:
        """Take up to ``count`` words from an output from now on, and watch its stream rules."""
        check_option("port", port, self.outputs)
        self._accept(port, count, traffic)

    @abstractmethod
    def reset(self, cycles: int = 1) -> None:
        """Hold the reset for ``cycles``. The streams drop the work that they have left."""

    @abstractmethod
    def run(self, *ports: str, until: str | None = None, patience: int = PATIENCE) -> None:
        """Run until ``ports`` have moved all their words, or to the end of the first cycle in
        which the signal ``until`` is high. Raises ``StreamError`` on a hang or a broken rule.
        """

    @abstractmethod
    def step(self, cycles: int = 1) -> None:
        """Run for ``cycles``. Streams go on with their work."""

    @abstractmethod
    def moved(self, port: str) -> tuple[list[int], list[int]]:
        """The bits and the cycle of each word since the port's last ``send`` or ``accept``."""

    @abstractmethod
    def _send(self, port: str, words: list[int], traffic: Traffic) -> None: ...

    @abstractmethod
    def _accept(self, port: str, count: int, traffic: Traffic) -> None: ...


def plain(shape: Any, bits: int) -> Any:
    """A word as an integer, a list of lanes or a dictionary of fields."""
    if not isinstance(shape, ShapeCastable) or not hasattr(shape, "size"):
        return bits
    layout: Any = shape
    fields = {key: plain(f.shape, (bits >> f.offset) % 2**f.width) for key, f in layout}
    return list(fields.values()) if hasattr(layout, "elem_shape") else fields
