"""Synthesis with Yosys, and how its cells are counted."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from amaranth.back import rtlil  # pyright: ignore[reportAttributeAccessIssue]

from .. import _tools as tools
from ..errors import check_option
from ._netlist import Netlist, naming_commands
from ._results import run_once

Resources = dict[str, float]

# Yosys's own script for ABC, with two changes. A wire takes the 900 ps that it does after routing,
# not 300. And `-t` gives every path its least depth: ABC would otherwise save area until all were
# as slow as the one that it takes for the worst, through a DSP or a block RAM without registers.
_ECP5_MAPPING = "+&scorr;&sweep;&dc2;&dch,-f,-r;&if,-W,900,-t;&mfs"
# A module that has a signal with this attribute is mapped alone, and flattened afterwards.
_OWN_LUTS = "setattr -mod -set keep_hierarchy 1 a:own_luts %m"
# Where the part has no LUT RAM, Yosys would stop at a memory that asks for it.
_NO_LUT_RAM = "setattr -unset ram_style a:ram_style=distributed"
# A block RAM of an ECP5 can use its output register only if no multiplexer follows it. So each of
# the library's deep memories is cut into narrow blocks that have its whole depth, even where that
# takes more of them. Yosys does so once it is told that a block costs next to nothing.
_CHEAP_BLOCKS = "cheap-blocks.txt"
_DEEP_MEMORIES = "a:no_rw_check r:SIZE>512 %i a:ram_style=distributed %d"
_ECP5_MEMORIES = (
    f"synth_ecp5 -top top -run :map_ram; memory_libmap -lib {_CHEAP_BLOCKS} {_DEEP_MEMORIES}"
)


def ice40_command(*, dsps: bool = True, spram: bool = True) -> str:
    """Only some iCE40s have DSPs, and only the UltraPlus has single-port RAM."""
    synth = "synth_ice40" + " -dsp" * dsps + " -spram" * spram
    # Yosys puts a memory into the single-port RAM only if it has no initial contents, which
    # Amaranth always gives it, and by itself only if it is very large.
    into_spram = [
        "delete a:single_port %m t:$meminit_v2 %i",
        'setattr -set ram_style "huge" a:single_port',
    ]
    # Yosys 0.71 reorders a block RAM's contents with XORs, so each bit that is undefined, past the
    # memory's depth or width, erases one that is not. So the memories are mapped here, and filled.
    map_memories = [
        f"{synth} -top top -run :map_ram",
        "memory_libmap -lib +/ice40/brams.txt" + " -lib +/ice40/spram.txt" * spram,
        "setundef -zero -params t:$__ICE40_RAM4K_",
    ]
    return "; ".join([*into_spram * spram, _NO_LUT_RAM, *map_memories, synth])


def gowin_command(*, series: str = "gw1n", dsps: bool = True, lut_ram: bool = True) -> str:
    """The ``series`` is ``gw1n`` or ``gw2a``."""
    synth = f"synth_gowin -family {series} -nowidelut" + " -nodsp" * (not dsps)
    return synth if lut_ram else f"{_NO_LUT_RAM}; {synth} -nolutram"


_COMMANDS = {
    "xc7": "synth_xilinx -family xc7 -flatten -noiopad -noclkbuf",
    # Wide LUTs more than double Keccak, and leave it unroutable.
    "ecp5": f"{_OWN_LUTS}; {_ECP5_MEMORIES}; scratchpad -set abc9.script {_ECP5_MAPPING}; "
    "synth_ecp5 -nowidelut",
    "ice40": ice40_command(),
    "gowin": f"{gowin_command()} -noiopads",
}
_FIRST_STEP = {"ice40": "map_ram", "ecp5": "map_ram"}
FAMILIES = tuple(_COMMANDS)

# For each resource, how much of it a cell takes: the first pattern that matches its type.
_COSTS: dict[str, dict[str, dict[str, float]]] = {
    "xc7": {
        "lut": {
            "RAM32M|RAM64M|RAM128X1D|RAM256X1S": 4,
            "RAM32X1D|RAM64X1D|RAM128X1S": 2,
            r"LUT\d|INV|SRL.*|RAM\d.*": 1,
        },
        "ff": {"FD.*": 1},
        "dsp": {"DSP48E1": 1},
        "bram": {"RAMB36E1": 1, "RAMB18E1": 0.5},
    },
    "ecp5": {
        "lut4": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "ff": {"TRELLIS_FF": 1},
        "dsp": {"MULT18X18D": 1},
        "ebr": {"DP16KD|PDPW16KD": 1},
    },
    "ice40": {
        "lut4": {"SB_LUT4": 1},
        "ff": {"SB_DFF.*": 1},
        "dsp": {"SB_MAC16": 1},
        "ebr": {"SB_RAM40_4K.*": 1},
        "spram": {"SB_SPRAM256KA": 1},
    },
    "gowin": {
        "lut4": {r"LUT\d|ALU": 1, "RAM16S.*": 6},
        "ff": {"DFF.*": 1},
        "dsp": {"MULT9X9": 0.5, "MULT18X18": 1, "MULT36X36": 4},
        "bsram": {"SP(X9)?|S?DP(X9)?B": 1},
    },
}


@dataclass(frozen=True)
class Area:
    """What synthesis made of a design. ``area["dsp"]`` is ``area.resources["dsp"]``.

    Attributes
    ----------
    resources : dict
        ``lut``, ``ff``, ``dsp`` and ``bram`` for xc7; ``lut4``, ``ff``, ``dsp`` and ``ebr`` for
        the Lattice families, and ``spram`` for iCE40; ``lut4``, ``ff``, ``dsp`` and ``bsram``
        for Gowin.
    submodules : dict
        The resources of each submodule, its children included, by its dotted path.
    cells : dict
        The number of each primitive.
    logic_ns : float or None
        For xc7 alone, the longest path without any routing. It is no Fmax.
    """

    resources: Resources
    submodules: dict[str, Resources]
    cells: dict[str, int]
    logic_ns: float | None = None

    def __getitem__(self, resource: str) -> float:
        return self.resources[resource]

    def breakdown(self, depth: int = 2) -> dict[str, Resources]:
        """The submodules at most ``depth`` levels down."""
        return {path: used for path, used in self.submodules.items() if path.count(".") < depth}


def area(design: Any, family: str, folder: str | Path) -> Area:
    """Synthesise a component alone for ``"xc7"``, ``"ecp5"``, ``"ice40"`` or ``"gowin"``.

    The script, the log and the netlist stay in ``folder``, named after the family.
    """
    check_option("family", family, FAMILIES)
    source = rtlil.convert(design, name="top", emit_src=False)
    return synthesise(source, family, Path(folder), name=family)


def synthesise(
    source: str, family: str, folder: Path, *, name: str, command: str | None = None
) -> Area:
    """Make the netlist ``name.json`` from the RTLIL text of a module ``top``.

    A ``command`` takes the place of the one by which area is counted, and gives no ``logic_ns``.
    """
    folder.mkdir(parents=True, exist_ok=True)
    tools.write(folder / f"{name}.il", _without_brackets(source))
    if family == "ecp5":
        blocks = tools.read(tools.yosys_data() / "lattice" / "brams_16kd.txt")
        tools.write(folder / _CHEAP_BLOCKS, re.sub(r"cost \d+", "cost 1", blocks))
    commands = [
        # On iCE40 this warning means that a multiplier was dropped from the netlist.
        'logger -werror "Driver-driver conflict"',
        f"read_rtlil {name}.il",
        # The last step would only rename every cell, slowly.
        f"{command or _COMMANDS[family]} -top top -run {_FIRST_STEP.get(family, '')}:check",
        "setattr -mod -unset keep_hierarchy",
        "flatten",
        "stat",
        "blackbox =A:whitebox",
        f"write_json -noscopeinfo {name}.json",
    ]
    if family == "xc7" and command is None:
        commands += _timing_commands(name)
    commands += naming_commands(name)
    run = partial(tools.yosys, commands, folder, name=f"{name}-yosys")
    run_once(run, "yosys", commands, folder, [f"{name}.il"])
    log = tools.read(folder / f"{name}-yosys.log")

    netlist = Netlist(folder, name)
    within: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for cell, path in netlist.owners().items():
        for depth in range(len(path) + 1):
            within[path[:depth]][netlist.cells[cell]["type"]] += 1
    cells = within.pop((), {})
    arrival = re.search(r"Latest arrival time in 'top' is (\d+)", log)
    return Area(
        resources=count(cells, family),
        submodules={".".join(path): count(within[path], family) for path in sorted(within)},
        cells=dict(sorted(cells.items())),
        logic_ns=int(arrival[1]) / 1000 if arrival else None,
    )


def count(cells: Mapping[str, int], family: str) -> Resources:
    """The resources that so many cells of each type take."""

    def cost(kind: str, costs: Mapping[str, float]) -> float:
        return next((each for pattern, each in costs.items() if re.fullmatch(pattern, kind)), 0)

    return {
        resource: sum(number * cost(kind, costs) for kind, number in cells.items())
        for resource, costs in _COSTS[family].items()
    }


def equivalent_slices(xc7: Mapping[str, float]) -> float:
    """One figure for an Artix-7 design's area, by the formula that the papers use."""
    return xc7["lut"] / 4 + xc7["ff"] / 8 + 100 * xc7["dsp"] + 200 * xc7["bram"]


def _without_brackets(source: str) -> str:
    """Amaranth calls a lane ``x[1]``, which Yosys's ABC9 pass can mistake for bit 1 of ``x``."""
    brackets = str.maketrans("[]", "()")
    return re.sub(r"\\\S*\]", lambda name: name[0].translate(brackets), source)


def _timing_commands(name: str) -> list[str]:
    """Yosys times a netlist only if it reads the cells again, with their delays."""
    return [
        f"write_verilog -noattr {name}-netlist.v",
        "design -reset",
        "read_verilog -lib -specify +/xilinx/cells_sim.v",
        "read_verilog -lib +/xilinx/cells_xtra.v",
        f"read_verilog {name}-netlist.v",
        "hierarchy -top top",
        "sta",
    ]
