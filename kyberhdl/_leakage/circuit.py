"""A design as simple gates, registers and memories, just as its source describes them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

from .. import _tools as tools
from ..flow._netlist import read_top
from .rig import DESIGN, OWN_NAME

ZERO, ONE = 0, 1  # the nets of the constants; Yosys numbers the others from 2

_Part = TypeVar("_Part", bound="Gate | Read | _Outline")

# Nothing here restructures logic: it only folds constants, and merges gates that are the same.
_SCRIPT = [
    "read_rtlil design.il",
    "hierarchy -top top",
    "proc -norom -noopt",
    "delete t:$check t:$print",
    "memory_collect",
    "memory_nordff",
    "async2sync",
    "dffunmap",
    "rename -wire t:$dff",
    "flatten -noscopeinfo",
    "opt_expr",
    "opt_merge t:$dff %n",
    "opt_clean",
    "techmap -dont_map $dff",
    "opt_expr",
    "opt_merge t:$dff %n",
    "opt_clean",
    "setattr -unset src",
    "write_json design.json",
]


class Gate(NamedTuple):
    """``out = a ^ (b ^ c) & d``, which with constant inputs is every one of Yosys's gates."""

    out: int
    a: int
    b: int
    c: int
    d: int

    @property
    def inputs(self) -> Sequence[int]:
        return self[1:]

    @property
    def outputs(self) -> Sequence[int]:
        return self[:1]


def _gate(kind: str, y: int, a: int, b: int, s: int) -> Gate:
    match kind:
        case "$_NOT_":
            return Gate(y, ONE, a, ZERO, ONE)
        case "$_AND_":
            return Gate(y, ZERO, a, ZERO, b)
        case "$_OR_":
            return Gate(y, a, a, ONE, b)
        case "$_XOR_":
            return Gate(y, a, b, ZERO, ONE)
        case "$_XNOR_":
            return Gate(y, a, b, ONE, ONE)
        case "$_MUX_":
            return Gate(y, a, a, b, s)
    raise ValueError(f"the t-test knows logic, registers and memories, and not a {kind} cell")


@dataclass(frozen=True)
class Register:
    """Its bits are the nets ``now``, which take the values of ``following`` at each edge."""

    name: str
    now: list[int]
    following: list[int]


@dataclass(frozen=True)
class Write:
    address: list[int]
    data: list[int]
    enables: list[int]  # one for each bit


@dataclass(frozen=True)
class Cells:
    """A memory. ``initial`` has the digits of all its words, the lowest bit first."""

    name: str
    width: int
    depth: int
    initial: str = field(repr=False)
    writes: list[Write]


@dataclass(frozen=True)
class Read:
    memory: Cells
    inputs: list[int]  # the address
    outputs: list[int]


class Circuit:
    """The RTLIL of a design in its rig, taken apart. Every clock is taken to be the same.

    Attributes
    ----------
    logic : list of Gate and Read
        In an order in which each comes after those that feed it.
    registers : list of Register
    memories : list of Cells
    wires : dict
        The nets of each of the design's named signals, without the prefix ``DESIGN``.
    noise, ones : list of int
        The nets of the rig's random input, and of the registers' bits that start as 1.
    nets : int
        One more than the highest net.
    """

    def __init__(self, rtlil: str) -> None:
        with TemporaryDirectory() as name:
            tools.write(Path(name) / "design.il", rtlil)
            tools.yosys(_SCRIPT, Path(name))
            top = read_top(Path(name) / "design.json")
        self._numbers: dict[int | str, int] = {"0": ZERO, "1": ONE, "x": ZERO, "z": ZERO}
        self.nets = ONE + 1
        # Numbered in the order in which they are computed, the nets go through the cache faster.
        self._nets([net for part in _in_order(_outlines(top["cells"])) for net in part.outputs])
        self.noise = self._nets(top["ports"]["noise"]["bits"])
        self.registers: list[Register] = []
        self.memories: list[Cells] = []
        self._attributes = {name: wire["attributes"] for name, wire in top["netnames"].items()}
        logic = [part for name, cell in top["cells"].items() for part in self._add(name, cell)]
        self.logic = _in_order(logic)
        self.wires: dict[str, list[int]] = {}
        self.ones: list[int] = []
        for name, wire in top["netnames"].items():
            nets = [self._numbers.get(bit, ZERO) for bit in wire["bits"]]
            if name.startswith(DESIGN):
                self.wires[name.removeprefix(DESIGN)] = nets
            initial = reversed(wire["attributes"].get("init", ""))
            self.ones += [net for net, digit in zip(nets, initial) if digit == "1" and net != ZERO]

    def _nets(self, bits: Sequence[int | str]) -> list[int]:
        """Yosys's numbers have gaps, and these have none."""
        for bit in bits:
            if bit not in self._numbers:
                self._numbers[bit] = self.nets
                self.nets += 1
        return [self._numbers[bit] for bit in bits]

    def _add(self, name: str, cell: Mapping[str, Any]) -> Iterator[Gate | Read]:
        pins = {pin: self._nets(bits) for pin, bits in cell["connections"].items()}
        if cell["type"] == "$dff":
            wire = name.partition("$dff")[0].partition("[")[0]
            block, dot, alias = wire.rpartition(".")
            own = self._attributes.get(wire, {}).get(OWN_NAME, alias)
            self.registers.append(Register(block + dot + own, pins["Q"], pins["D"]))
        elif cell["type"] == "$mem_v2":
            yield from self._add_memory(name, cell["parameters"], pins)
        else:
            yield _gate(cell["type"], *(pins.get(pin, [ZERO])[0] for pin in "YABS"))

    def _add_memory(
        self, name: str, options: Mapping[str, str], pins: Mapping[str, list[int]]
    ) -> Iterator[Read]:
        def ports(kind: str, *fields: str) -> Iterator[list[list[int]]]:
            count = int(options[f"{kind}_PORTS"], 2)
            buses = [pins[f"{kind}_{each}"] for each in fields]
            for n in range(count):
                yield [bus[n * len(bus) // count : (n + 1) * len(bus) // count] for bus in buses]

        writes = [Write(*each) for each in ports("WR", "ADDR", "DATA", "EN")]
        width, depth = (int(options[each], 2) for each in ("WIDTH", "SIZE"))
        self.memories.append(memory := Cells(name, width, depth, options["INIT"][::-1], writes))
        yield from (Read(memory, *each) for each in ports("RD", "ADDR", "DATA"))


class _Outline(NamedTuple):
    inputs: Sequence[int]
    outputs: Sequence[int]


def _outlines(cells: Mapping[str, Any]) -> list[_Outline]:
    """The gates, with Yosys's numbers."""
    gates = (cell["connections"] for cell in cells.values() if "Y" in cell["connections"])
    return [_Outline([pins[x][0] for x in "ABS" if x in pins], pins["Y"]) for pins in gates]


def _in_order(logic: Sequence[_Part]) -> list[_Part]:
    """Depth first, so that a gate mostly reads what has just been computed, and is in the cache."""
    waiting = {net: part for part in logic for net in part.outputs}
    ordered: list[_Part] = []
    stack = [(part, False) for part in reversed(logic) if part.outputs]
    while stack:
        part, is_fed = stack.pop()
        if is_fed:
            ordered.append(part)
        elif part.outputs[0] in waiting:
            for net in part.outputs:
                del waiting[net]
            stack.append((part, True))
            stack += [(waiting[net], False) for net in part.inputs if net in waiting]
    return ordered
