"""What ``--board`` names: any Amaranth platform, with the defaults that the table has for it."""

import inspect
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from math import ceil, inf
from typing import Any

from amaranth.build import Platform

from ..catalogue import DESIGNS, Design
from ..catalogue._own import load_object, placed
from ._devices import Device, device_of
from ._table import BOARDS, Board, Met, Part

# A faster oscillator is divided by default: each family's default core meets this with a margin.
_SAFE_MHZ = {"xc7": 100, "ecp5": 100, "ice40": 25, "gowin": 50}
# The LUT4s in which each core has room to route. A LUT6 counts as two.
_ROOM = {"kem-fast": 40_000, "kem-compact": 24_000, "kem-tiny": 0}


@dataclass(frozen=True)
class Target:
    """A variant of a board. ``make_platform`` gives a new platform, since each serves only once."""

    board: Board
    variant: str
    make_platform: Callable[[], Any]
    device: Device
    oscillator_mhz: float
    has_internal_oscillator: bool

    @property
    def part(self) -> Part:
        return self.board.parts[self.variant]

    @property
    def design(self) -> str:
        """The board's default, or a smaller core where that would not fit."""
        return min(self.board.design, _largest_core(self.part), key=_ROOM.__getitem__)

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w-]+", "-", self.board.name.rpartition(":")[2])

    def blamed(self) -> AbstractContextManager[None]:
        """Turns an error in the platform into a ``ValueError`` of one line, with its place."""
        return placed(self.board.name)

    def default_mhz(self, limit: float | None = None) -> float:
        """The table's clock, or else the oscillator's over the least number that is safe."""
        limit = limit or _SAFE_MHZ[self.board.family]
        return self.part.default_mhz or self.oscillator_mhz / ceil(self.oscillator_mhz / limit)

    def met(self, design: Design) -> Met | None:
        """The clock that a core has met here. With other options, no more than the default one."""
        met = self.part.met.get(design.name)
        if met is None or design.shown() == DESIGNS[design.name].shown():
            return met
        return Met(met.mhz) if met.mhz < self.default_mhz() else None


def find_target(name: str, variant: str | None = None) -> Target:
    """A board of the table, or ``MODULE:CLASS``. One that is of no use raises ``ValueError``."""
    if ":" in name:
        if variant is not None:
            raise ValueError(f"{name} names its own chip, so it takes no --variant")
        make: Any = load_object(name)
        board = None
    elif board := BOARDS.get(name.lower().replace("-", "_")):
        variant = board.variant(variant)
        make = board.platform_class(variant)
    else:
        raise ValueError(
            f"there is no board {name!r}; the boards are: {', '.join(map(repr, BOARDS))}; "
            "or name any Amaranth platform as MODULE:CLASS"
        )

    with placed(name):
        platform = _make(make)
        device, mhz = device_of(platform), _oscillator_mhz(platform)
    is_internal = (platform.default_clk, 0) not in platform.resources
    device = replace(device, pll=None) if is_internal else device
    board = board or _describe(name, platform, device)
    return Target(board, variant or device.name, make, device, mhz, is_internal)


def _describe(name: str, platform: Any, device: Device) -> Board:
    """A board of the table has the same defaults under the name of its class."""
    kind = type(platform)
    for board in BOARDS.values():
        for variant, part in board.parts.items():
            if board._class_name(variant) == (kind.__module__, kind.__name__):
                return replace(board, name=name, parts={device.name: part})
    part = Part(name, device.capacity, device.name)
    is_small = _largest_core(part) == "kem-tiny"
    return Board(name, device.family, {device.name: part}, programmer=None, is_small=is_small)


def _largest_core(part: Part) -> str:
    luts = part.capacity.get("lut4") or 2 * part.capacity["lut"]
    return next(design for design, needed in _ROOM.items() if luts >= needed)


def _make(make: Any) -> Any:
    is_platform = inspect.isclass(make) and issubclass(make, Platform)
    if is_platform and (missing := sorted(vars(make)["__abstractmethods__"])):
        raise ValueError(f"the platform does not say its {', '.join(missing)}")
    platform = make() if is_platform or inspect.isfunction(make) else None
    if not isinstance(platform, Platform):
        raise ValueError(
            "a board is a subclass of an Amaranth platform, or a function that gives one"
        )
    return platform


def _oscillator_mhz(platform: Any) -> float:
    if platform.default_clk is None:
        raise ValueError("the platform has no clock: name a resource in its default_clk")
    constraint = platform.default_clk_constraint
    if constraint is None or not 0 < constraint.frequency < inf:
        raise ValueError(
            f"the platform's clock {platform.default_clk!r} has no rate: give its resource a Clock"
        )
    return constraint.frequency / 1e6
