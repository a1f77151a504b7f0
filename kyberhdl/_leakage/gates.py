"""A synthesised netlist as truth tables, run on many samples at once: one in each bit of an int."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from amaranth.back import rtlil  # pyright: ignore[reportAttributeAccessIssue]

from ..errors import check_option
from ..flow._netlist import read_top
from ..flow._synthesis import synthesise

FAMILIES = ("xc7", "ecp5")

Net = Any  # Yosys's number for a wire, its "0", "1" or "x", or a name for a net inside a cell
Values = dict[Net, int]


class Gate(NamedTuple):
    """Bit n of ``table`` is the output where the ``inputs``, the lowest first, spell n."""

    inputs: Sequence[Net]
    table: int


def _gate(function: Callable[..., Any], *inputs: Net) -> Gate:
    rows = ([row >> n & 1 for n in range(len(inputs))] for row in range(2 ** len(inputs)))
    return Gate(inputs, sum(bool(function(*bits)) << row for row, bits in enumerate(rows)))


def _choose(select: Net, low: Net, high: Net) -> Gate:
    return _gate(lambda s, a, b: b if s else a, select, low, high)


class Gates:
    """``design`` after synthesis for a ``family``, whose files stay in ``folder``.

    Attributes
    ----------
    ports : dict
        The nets of each port.
    logic : dict
        The gate that drives each net. The net ``("next", q)`` is what the flip-flop q will hold.
    initial : dict
        The first value of each flip-flop.
    """

    def __init__(self, design: Any, family: str, folder: Path) -> None:
        check_option("family", family, FAMILIES)
        synthesise(rtlil.convert(design, name="top", emit_src=False), family, folder, name=family)
        top = read_top(folder / f"{family}.json")
        self.ports: dict[str, list[Net]] = {name: p["bits"] for name, p in top["ports"].items()}
        self.initial: Values = {}
        logic = {net: gate for cell in top["cells"].values() for net, gate in self._model(cell)}
        order = TopologicalSorter({net: gate.inputs for net, gate in logic.items()}).static_order()
        self.logic = {net: logic[net] for net in order if net in logic}

        # The best name of a net is that of a register that was to be kept, or else a short one.
        wires = [(name, wire) for name, wire in top["netnames"].items() if not wire["hide_name"]]
        wires.sort(key=lambda each: ("keep" in each[1]["attributes"], -len(each[0])))
        self.names = {b: f"{name}[{n}]" for name, w in wires for n, b in enumerate(w["bits"])}

    def _model(self, cell: Mapping[str, Any]) -> Iterator[tuple[Net, Gate]]:
        kind, options, buses = cell["type"], cell["parameters"], cell["connections"]
        pins = {name: nets[0] for name, nets in buses.items() if nets}
        if kind == "LUT4" and "Z" in pins:
            yield pins["Z"], Gate([pins[name] for name in "ABCD"], _number(options["INIT"]))
        elif kind.startswith("LUT"):
            inputs = [pins[f"I{n}"] for n in range(int(kind[3:]))]
            yield pins["O"], Gate(inputs, _number(options["INIT"]))
        elif kind == "INV":
            yield pins["O"], Gate([pins["I"]], 0b01)
        elif kind in ("MUXF7", "MUXF8"):
            yield pins["O"], _choose(pins["S"], pins["I0"], pins["I1"])
        elif kind == "CARRY4":
            yield from _carry4(buses)
        elif kind == "CCU2C":
            yield from _ccu2c(pins, options)
        elif kind in ("FDRE", "FDSE"):
            is_set = kind == "FDSE"
            self.initial[pins["Q"]] = _number(options.get("INIT", "0"))
            yield _flip_flop(pins, pins["CE"], True, pins["S" if is_set else "R"], is_set)
        elif kind == "TRELLIS_FF" and options["LSRMUX"].strip() == "LSR":
            self.initial[pins["Q"]] = is_set = options["REGSET"].strip() == "SET"
            loads_on = options["CEMUX"].strip() != "INV"
            pins["D"] = pins["DI"]
            yield _flip_flop(pins, pins.get("CE", "1"), loads_on, pins["LSR"], is_set)
        else:
            raise ValueError(f"the probing check knows logic and flip-flops, and not a {kind} cell")

    @cached_property
    def cones(self) -> dict[Net, frozenset[Net]]:
        """For each net of logic, the flip-flops and input pins whose glitches may reach it."""
        cones: dict[Net, frozenset[Net]] = {}
        for net, gate in self.logic.items():
            parts = (cones.get(each, {each}) for each in gate.inputs if not isinstance(each, str))
            cones[net] = frozenset().union(*parts)
        return cones

    def settle(self, values: Values, ones: int) -> None:
        """Add the logic to the ``values`` of flip-flops and pins. ``ones`` is 1 in all samples."""
        values |= {"0": 0, "x": 0, "1": ones}
        for net, (inputs, table) in self.logic.items():
            values[net] = _look_up(table, [values[each] for each in inputs], len(inputs), ones)


def _look_up(table: int, inputs: list[int], count: int, ones: int) -> int:
    if table == 0 or table.bit_count() == 1 << count:
        return table and ones
    half, select = 1 << count - 1, inputs[count - 1]
    high, low = divmod(table, 1 << half)
    if high == low or select == 0 or select == ones:
        return _look_up(high if select else low, inputs, count - 1, ones)
    change = _look_up(high ^ low, inputs, count - 1, ones)
    return _look_up(low, inputs, count - 1, ones) ^ select & change


def _number(bits: str) -> int:
    return int(bits.replace("x", "0"), 2)


def _flip_flop(pins: Any, enable: Net, loads_on: bool, reset: Net, to: bool) -> tuple[Net, Gate]:
    def following(d: int, q: int, enable: int, reset: int) -> int:
        return to if reset else d if enable == loads_on else q

    return ("next", pins["Q"]), _gate(following, pins["D"], pins["Q"], enable, reset)


def _carry4(buses: Any) -> Iterator[tuple[Net, Gate]]:
    carry: Net = ("carry", buses["O"][0])
    yield carry, _gate(max, buses["CI"][0], buses["CYINIT"][0])
    for select, data, total, following in zip(buses["S"], buses["DI"], buses["O"], buses["CO"]):
        yield total, Gate([select, carry], 0b0110)
        yield following, _choose(select, data, carry)
        carry = following


def _ccu2c(pins: Any, options: Any) -> Iterator[tuple[Net, Gate]]:
    carries = [pins["CIN"], ("carry", pins["S0"]), pins["COUT"]]
    for n in range(2):
        table, inputs = _number(options[f"INIT{n}"]), [pins[f"{name}{n}"] for name in "ABCD"]
        passes, makes = ("passes", pins[f"S{n}"]), ("makes", pins[f"S{n}"])
        injects = options[f"INJECT1_{n}"].strip() == "YES"
        yield passes, Gate(inputs, table)
        yield makes, Gate(inputs[:2], 0 if injects else table % 16)
        yield pins[f"S{n}"], Gate([passes, "0" if injects else carries[n]], 0b0110)
        yield carries[n + 1], _choose(passes, makes, carries[n])
