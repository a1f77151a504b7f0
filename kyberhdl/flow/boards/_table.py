"""The boards that ``build`` knows by name: platforms of ``amaranth-boards``, with defaults."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

from ..._tools import ToolError
from ...errors import check_option
from ._devices import capacity_of


class Met(NamedTuple):
    """A clock that a core has met, and the placer's seed with which it did."""

    mhz: float
    seed: int = 1


@dataclass(frozen=True)
class Part:
    """A chip on a board.

    Attributes
    ----------
    platform : str
        Its class in the board's module of ``amaranth_boards``, or else ``MODULE.CLASS``.
    capacity : mapping
        How much it has of each resource.
    device : str
        Its name, without its package and grade.
    default_mhz : float or None
        The clock of a build that asks for none, where that is not the oscillator's.
    loader : str or None
        The board's name to openFPGALoader, where the platform would load it in another way.
    vivado : str or None
        Its name to Vivado, where the platform has that wrong.
    met : mapping
        For each core, the highest clock that it has met here, where that is not the default one
        with the first seed. The builds are those of ``docs/figures.json``.
    """

    platform: str
    capacity: Mapping[str, int]
    device: str
    default_mhz: float | None = None
    loader: str | None = None
    vivado: str | None = None
    met: Mapping[str, Met] = field(default_factory=dict)


@dataclass(frozen=True)
class Board:
    """A board to build for. One that is named as ``MODULE:CLASS`` gets these from its platform.

    Attributes
    ----------
    name : str
        For ``--board``, and as in ``amaranth_boards``.
    family : str
        ``"xc7"``, ``"ecp5"``, ``"ice40"`` or ``"gowin"``.
    parts : mapping
        Each variant's ``Part``. The first is the default.
    programmer : str or None
        The tool that its platform loads a bitstream with, if that is known.
    leds : function or None
        From a platform to the pins for failed and passed. By default they are found by name.
    held_high : function
        From a platform to the pins that must be driven high.
    design : str
        What is built unless another design is named, or the variant is too small for it.
    is_small : bool
        Whether a KEM leaves no room to store its self test's answers.
    """

    name: str
    family: str
    parts: Mapping[str, Part]
    programmer: str | None
    leds: Callable[[Any], tuple[Any, Any]] | None = None
    held_high: Callable[[Any], tuple[Any, ...]] = lambda platform: ()
    design: str = "kem-fast"
    is_small: bool = False

    def variant(self, name: str | None) -> str:
        """The variant of that name in any letter case, or the default one."""
        name = next(iter(self.parts)) if name is None else name
        spelled = name.upper().replace("_", "-")
        if spelled not in self.parts:
            check_option(f"the variant of {self.name}", name, self.parts)
        return spelled

    def platform_class(self, variant: str) -> Any:
        """The variant's class in ``amaranth_boards``."""
        module, name = self._class_name(variant)
        try:
            return getattr(import_module(module), name)
        except ImportError:
            raise ToolError(
                'amaranth-boards was not found: run `pip install "kyberhdl[tools]"`'
            ) from None

    def _class_name(self, variant: str) -> tuple[str, str]:
        file, _, name = self.parts[variant].platform.rpartition(".")
        return f"amaranth_boards.{file or self.name}", name


def _part(platform: str, device: str, **defaults: Any) -> Part:
    return Part(platform, capacity_of(device), device, **defaults)


def _first_two_leds(platform: Any) -> tuple[Any, Any]:
    """The iCEBreaker's are red and green, and its platform has each under two names."""
    return platform.request("led", 0, dir="-"), platform.request("led", 1, dir="-")


def _esp32_boot_pins(platform: Any) -> tuple[Any, ...]:
    """The ULX3S's ESP32 takes the FPGA over if its GPIO0 stays low.

    That is pin L2 up to the board's version 3.0, and F1 from 3.1. On either, the other of the two
    (the ESP32's enable, or its GPIO22) is pulled up anyway.
    """
    esp32 = platform.request("esp32", 0, dir="-")
    return esp32.gpio0, esp32.en


_CROWDED_MHZ = 50  # a KEM crowds these parts of the slowest grade, so leave it a margin
_MET_ON_ULX3S = {
    "kem-pipeline": Met(105),
    "kem-turbo": Met(110),
    "kem-fast": Met(125),
    "kem-compact": Met(125),
    "kem-masked": Met(85),
}
_MET_ON_ECPIX5 = {"kem-pipeline": Met(150), "kem-turbo": Met(160, seed=2), "kem-fast": Met(170)}
_MET_ON_ICEBREAKER = {"kem-tiny": Met(24, seed=2)}

_BOARDS = [
    Board(
        "arty_a7",
        "xc7",
        {
            "100T": _part(
                "ArtyA7_100Platform", "xc7a100t", loader="arty_a7_100t", vivado="xc7a100tcsg324-1"
            ),
            "35T": _part("ArtyA7_35Platform", "xc7a35t", loader="arty_a7_35t"),
        },
        programmer="xc3sprog",
    ),
    Board(
        "ulx3s",
        "ecp5",
        {
            "85F": _part("ULX3S_85F_Platform", "LFE5U-85F", default_mhz=100, met=_MET_ON_ULX3S),
            "45F": _part("ULX3S_45F_Platform", "LFE5U-45F", default_mhz=_CROWDED_MHZ),
            "25F": _part("ULX3S_25F_Platform", "LFE5U-25F", default_mhz=_CROWDED_MHZ),
            "12F": _part("ULX3S_12F_Platform", "LFE5U-12F", default_mhz=_CROWDED_MHZ),
        },
        programmer="openFPGALoader",
        held_high=_esp32_boot_pins,
    ),
    Board(
        "ecpix5",
        "ecp5",
        {
            "85F": _part("ECPIX585Platform", "LFE5UM5G-85F", met=_MET_ON_ECPIX5, loader="ecpix5"),
            "45F": _part("ECPIX545Platform", "LFE5UM5G-45F", loader="ecpix5"),
            # Revision 3 has an FT4232 in place of the FT2232.
            "85F-R03": _part(
                "ECPIX585Platform", "LFE5UM5G-85F", met=_MET_ON_ECPIX5, loader="ecpix5_r03"
            ),
            "45F-R03": _part("ECPIX545Platform", "LFE5UM5G-45F", loader="ecpix5_r03"),
        },
        programmer="openFPGALoader",
    ),
    Board(
        "versa_ecp5",
        "ecp5",
        {
            "45F": _part("VersaECP5Platform", "LFE5UM-45F"),
            "45F-5G": _part("versa_ecp5_5g.VersaECP55GPlatform", "LFE5UM5G-45F"),
        },
        programmer="openocd",
    ),
    Board(
        "icebreaker",
        "ice40",
        {"UP5K": _part("ICEBreakerPlatform", "iCE40UP5K", met=_MET_ON_ICEBREAKER)},
        programmer="iceprog",
        leds=_first_two_leds,
        design="kem-tiny",
        is_small=True,
    ),
    Board(
        "tang_nano_9k",
        "gowin",
        {"9C": _part("TangNano9kPlatform", "GW1N-9C")},
        programmer="openFPGALoader",
        design="kem-tiny",
        is_small=True,
    ),
]
BOARDS = {board.name: board for board in _BOARDS}
