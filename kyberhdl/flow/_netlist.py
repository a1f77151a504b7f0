"""Read Yosys's netlist back in the terms of the source: signal names and submodules."""

import json
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any


def naming_commands(name: str) -> list[str]:
    """Yosys commands that list the names of every net in ``name.il``.

    A net has a name in each module that it passes, and synthesis keeps any one of them. These
    mark the name in the module that computes it.
    """
    return [
        "design -reset",
        f"read_rtlil {name}.il",
        "proc -norom -noopt",  # a signal that is assigned in pieces is the result of a process
        "setattr -set source 1 t:$* %co1 w:* %i",
        "delete m:* t:$*",
        "hierarchy -top top",
        "flatten",
        f"write_json {name}-names.json",
    ]


class Netlist:
    """The flat module ``top`` in ``name.json``, with the names that ``naming_commands`` listed."""

    def __init__(self, folder: Path, name: str) -> None:
        top = read_top(folder / f"{name}.json")
        self.cells: dict[str, Any] = top["cells"]
        self._wires: dict[str, Any] = top["netnames"]

        before = read_top(folder / f"{name}-names.json")["netnames"]
        sources = _source_names(before)
        self._sources = {
            bit: sources[old]
            for signal, wire in self._wires.items()
            if signal in before
            for bit, old in zip(wire["bits"], before[signal]["bits"][wire.get("offset", 0) :])
            if isinstance(bit, int) and old in sources
        }

    def signal(self, net: str) -> str | None:
        """The source signal on a net such as ``a.b[3]``, unless synthesis invented the net."""
        name, index = net, "0"
        if net not in self._wires and net.endswith("]"):
            name, _, index = net[:-1].rpartition("[")
        if name not in self._wires:
            return None
        wire = self._wires[name]
        return self._sources.get(wire["bits"][int(index) - wire.get("offset", 0)])

    def result(self, cell: str) -> str | None:
        """The source signal that a cell drives, or else the cell's name if the source gave it."""
        if cell not in self.cells:
            return None
        names = (self._sources[bit] for bit in self._bits(cell, "output") if bit in self._sources)
        return next(names, None if cell.startswith("$") else cell)

    def holder(self, cell: str) -> str:
        """The best name for what a register holds, or a DSP or a memory, as nextpnr calls it.

        nextpnr adds suffixes to the cells that it packs together or splits up.
        """
        found = cell.removesuffix("_DFFLC")
        if cell.endswith("_LC"):  # iCE40 packs a flip-flop with the LUT before it
            bits = self._bits(cell.removesuffix("_LC"), "output")
            found = next(filter(None, map(self._flip_flops.get, bits)), cell)
        elif found not in self.cells:
            found = cell.rpartition("$")[0]
        aliases = filter(None, map(self._aliases.get, self._bits(found, "output")))
        return self.result(found) or next(aliases, cell)

    def owners(self) -> dict[str, tuple[str, ...]]:
        """The submodule of each cell. Logic that lost its name goes with what it feeds."""
        drivers = {bit: cell for cell in self.cells for bit in self._bits(cell, "output")}
        owners = {cell: _scope(name) for cell in self.cells if (name := self.result(cell))}
        queue = deque(owners)
        while queue:
            cell = queue.popleft()
            for bit in self._bits(cell, "input"):
                if bit in drivers and drivers[bit] not in owners:
                    owners[drivers[bit]] = owners[cell]
                    queue.append(drivers[bit])
        return dict.fromkeys(self.cells, ()) | owners

    @cached_property
    def _flip_flops(self) -> dict[int, str]:
        """By the net at their data input."""
        cells = self.cells.items()
        return {bit: name for name, cell in cells for bit in cell["connections"].get("D", ())}

    @cached_property
    def _aliases(self) -> dict[int, str]:
        """For each net, any name that the source has for it."""
        wires = self._wires.items()
        return {bit: name for name, wire in wires if not wire["hide_name"] for bit in wire["bits"]}

    def _bits(self, cell: str, direction: str) -> Iterator[int]:
        for port, way in self.cells.get(cell, {}).get("port_directions", {}).items():
            if way == direction:
                yield from self.cells[cell]["connections"][port]


def read_top(path: Path) -> Any:
    """The module ``top`` of a netlist that Yosys has written as JSON."""
    return json.loads(path.read_bytes())["modules"]["top"]


def _source_names(wires: dict[str, Any]) -> dict[int, str]:
    """For each bit, a name in the module that computes it: if possible, not a child's port."""
    named = [(name, name.rpartition("."), w) for name, w in wires.items() if not w["hide_name"]]
    modules = {
        bit: module
        for _, (module, _, _), wire in named
        if "source" in wire["attributes"]
        for bit in wire["bits"]
    }
    return {
        bit: name
        for name, (module, _, _), wire in sorted(named, key=lambda each: "__" not in each[1][2])
        for bit in wire["bits"]
        if modules.get(bit) == module
    }


def _scope(name: str) -> tuple[str, ...]:
    """The named submodules above a signal, or above a piece of a memory such as ``a.cells.0.1``."""
    path = [part for part in name.split(".") if not part.isdigit()]
    return tuple(part for part in path[:-1] if "$" not in part)
