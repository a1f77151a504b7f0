"""Follows nextpnr's output: tells its progress, and stops a run that no longer converges.

The static placer goes on for ever if block RAMs stay on top of one another, as they do with a few
seeds. Neither of nextpnr's routers ever gives up either. Each logs how much is left to do: router1
the arcs in its queue, after every thousand arcs, and router2 the wires that several nets want,
after every pass. The watchdog counts those lines and never seconds, so a slow machine or a large
design changes nothing, and a build always ends in the same way.
"""

import re
from collections.abc import Callable
from pathlib import Path

from .._tools import ToolError

_STAGES = {
    "Packing: the netlist into the part's cells": r"Info: Pack(?:ing)? ",
    "Placing: starting": r"Info: (?:Creating initial \w* ?placement|Running Static placer)",
    "Placing: iteration {}": r"Info: (?: +at iteration #(\d+), type|iter=(\d+) steplen)",
    "Placing: refinement {}": r"Info: +at iteration #(\d+): temp",
    "Routing: starting": r"Info: (?:Routing\.\.|Running router2)",
}
_ROUTER1 = re.compile(r"Info: +\d+ \|[ \d]+\|[ \d-]+\| +(\d+)\|")
_ROUTER2 = re.compile(r"Info: +iter=\d+ wires=\d+ overused=(\d+)")
_GAIN = 0.01  # a new low counts as progress when it is this much below the last that did
_STATIC = re.compile(r"Info: iter=\d+ steplen.* penalty=\[(\d+)")
_NO_ROOM = "ERROR: Unable to find legal placement for all cells"  # the default placer's words
_MOST_PENALTY = 250  # for overlap. It grows with each iteration, and a placement needs 10 to 120


class PlacerStuck(ToolError):
    """Another seed will most likely do."""


class Watchdog:
    """Give ``read`` each line that nextpnr prints. ``log`` is named in the error."""

    def __init__(self, progress: Callable[[str], object], log: Path) -> None:
        self._progress, self._log = progress, log
        self._start_route()

    def read(self, line: str) -> None:
        """Raises ``ToolError`` once the placer or the router has stalled."""
        if (found := _STATIC.match(line)) and int(found[1]) > _MOST_PENALTY:
            raise PlacerStuck(
                f"the placer no longer converges: try another --seed (see {self._log})"
            )
        if line.startswith(_NO_ROOM):
            raise PlacerStuck(
                f"the part is too full for the placer: try another --seed (see {self._log})"
            )
        if found := _ROUTER1.match(line):
            # Time to route every arc five times over, and at least 300,000 arcs.
            left = int(found[1])
            self._count(left, "arcs left", max(300, 5 * (self._first or left) // 1000))
        elif found := _ROUTER2.match(line):
            # Thousands of overused wires fall in each pass or never will, and a pass then takes
            # up to a minute. The last few can take hundreds of passes, which are quick.
            left = int(found[1])
            lowest = max(1, min(left, self._lowest or left))
            self._count(left, "wires overused", min(2000, max(30, 50_000 // lowest)))
        else:
            for stage, pattern in _STAGES.items():
                if found := re.match(pattern, line):
                    self._start_route()
                    self._progress(stage.format(*filter(None, found.groups())))

    def _start_route(self) -> None:
        self._first = self._lowest = None
        self._lines = self._last_gain = 0

    def _count(self, left: int, unit: str, allowed: int) -> None:
        """Stop after ``allowed`` lines with no progress, or as many as came before, if more."""
        self._progress(f"Routing: {left:,} {unit}")
        self._lines += 1
        self._first = self._first or left
        if self._lowest is None or left < self._lowest * (1 - _GAIN):
            self._lowest, self._last_gain = left, self._lines
        if left and self._lines - self._last_gain > max(allowed, self._last_gain):
            raise ToolError(
                f"the route no longer converges, and was stopped with {left:,} {unit}: try another "
                f"--seed, a lower --clock, a smaller --design or a larger part (see {self._log})"
            )
