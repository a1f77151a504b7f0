"""A netlist for a chip, on which nothing has a value at power-up and memories are macros.

Yosys turns tables into logic. Each other memory is then exchanged for instances of the module in
``ram.v``, which users replace with their own macros.
"""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from amaranth import ResetSignal
from amaranth.utils import ceil_log2

from ..._amaranth import Switch, origins, registers_of
from ...stream import FixedSequence
from ._rtlil import HIGH, LOW, Bits, Cell, Design, Module, joined, memories, parse, unparse
from ._writer import prepare, run_yosys, write_modules

MODELS = ("flush", "ram")  # the file MODEL.v has the module NAME_MODEL

_TABLES_AS_LOGIC = (
    "memory_map -rom-only",
    "setundef -undriven -zero",  # past the end of a table, as in Amaranth
    "opt_expr -keepdc",
    "opt_clean -purge",
)
_FINISH = ("setattr -unset init w:*", "opt_clean -purge")
_USUAL = {"LANES": 1, "SINGLE_PORT": 0, "REGISTERED": 1, "READ_FIRST": 0}


def reset_sequences(fragment: Any) -> None:
    """Have the domain's reset give each ``FixedSequence`` the word that it starts with on an FPGA.

    A chip would work with any word there. But a simulation starts it as X, which idle units copy
    into registers that are held twice, and X is never equal to X.
    """
    if any(isinstance(each, FixedSequence) for each in origins(fragment)):
        for domain in fragment.statements.keys() - {"comb"}:
            [entry] = (each for each, _ in registers_of(fragment, domain) if each.name == "entry")
            reset = ResetSignal(domain, allow_reset_less=True)
            fragment.add_statements(domain, Switch(reset, [(1, [entry.eq(entry.init)], None)]))
    for inner, *_ in fragment.subfragments:
        reset_sequences(inner)


def translate_for_asic(netlist: str, name: str) -> tuple[str, list[str]]:
    """The modules of an RTLIL ``netlist`` whose top is ``name``, and lines for the header."""
    design = _without_odd_registers(prepare(netlist, _TABLES_AS_LOGIC))
    macros: dict[str, Cell] = {}
    for path, module, key in memories(design):
        # Amaranth makes a module for each instance, and names it by its path.
        above = f"{path}.".removeprefix(f"\\{name}.")
        made = list(_macros(module, module.cells.pop(key), name, above + key[1:]))
        for number, macro in enumerate(made):
            instance = module.unused_name(key + f"_{number}" * (len(made) > 1))
            module.cells[instance] = macros[above + instance[1:]] = macro

    kinds = {cell.kind for module in design.values() for cell in module.cells.values()}
    models = [_model(model, name) for model in MODELS if f"\\{name}_{model}" in kinds]
    return "\n\n".join([write_modules(design, _FINISH), *models]), list(_listed(macros, name))


def _model(model: str, name: str) -> str:
    text = (files("kyberhdl.flow.export") / f"{model}.v").read_text("utf-8").strip()
    return text.replace("@NAME@", name).replace("@GUARD@", f"{name}_OWN_RAM".upper())


def _without_odd_registers(design: Design) -> Design:
    """Move back out of its memory each read register that does more than the one in ``ram.v``."""
    extras = ("RD_TRANSPARENCY_MASK", "RD_SRST_VALUE", "RD_CE_OVER_SRST")
    cells = [(module, module.cells[key]) for _, module, key in memories(design)]
    odd = [
        cell
        for module, cell in cells
        if any(map(cell.number, extras)) or set(module.port(cell, "RD_ARST")) - {LOW}
    ]
    if not odd:
        return design
    for cell in odd:
        cell.attributes["\\odd"] = "1"
    return parse(run_yosys(unparse(design), ["memory_nordff a:odd"], "write_rtlil"))


def _macros(module: Module, memory: Cell, name: str, place: str) -> Iterator[Cell]:
    """A macro for each read port of ``memory``. Every write goes to all of them."""
    _check(memory, place)
    width, depth, bits = map(memory.number, ("WIDTH", "SIZE", "ABITS"))
    w_clk, w_addr = module.port(memory, "WR_CLK"), module.port(memory, "WR_ADDR")
    w_en = _lane_enables(module.port(memory, "WR_EN"))

    def of_port(signal: str, port: int, size: int = 1) -> Bits:
        return module.port(memory, signal)[port * size :][:size]

    for port, flag in enumerate(memory.flags("RD_CLK_ENABLE")):
        is_registered = flag == HIGH
        r_clk = of_port("RD_CLK", port) if is_registered else w_clk
        r_addr = of_port("RD_ADDR", port, bits)
        r_en, r_clear = of_port("RD_EN", port), of_port("RD_SRST", port)
        may_give_anything = (
            "\\no_rw_check" in memory.attributes
            or memory.flags("RD_COLLISION_X_MASK")[port] == HIGH
            or _is_inverse(module, r_en, w_en)  # it never reads as it writes
        )
        if r_clear != [LOW]:
            # A write in another clock domain cannot be watched, so every cycle counts as one.
            writes = w_en if r_clk == w_clk else [HIGH]
            r_en, r_clear = _add_flush(module, name, r_clk, writes, r_en, r_clear)
        parameters = {
            "WIDTH": width,
            "DEPTH": depth,
            "ADDR_BITS": max(1, ceil_log2(depth)),
            "LANES": len(w_en),
            "SINGLE_PORT": (r_addr, r_clk) == (w_addr, w_clk),
            "REGISTERED": is_registered,
            "READ_FIRST": is_registered and not may_give_anything,
        }
        ports = {
            "w_clk": w_clk,
            "w_en": w_en,
            "w_addr": w_addr or [LOW],
            "w_data": module.port(memory, "WR_DATA"),
            "r_clk": r_clk,
            "r_en": r_en,
            "r_clear": r_clear,
            "r_addr": r_addr or [LOW],
            "r_data": of_port("RD_DATA", port, width),
        }
        yield _cell(f"\\{name}_ram", parameters, ports)


def _add_flush(
    module: Module, name: str, clk: Bits, writes: Bits, read: Bits, clear: Bits
) -> tuple[Bits, Bits]:
    """Add an instance of ``flush.v``. Gives the ``r_en`` and ``r_clear`` that the macro gets."""
    write, r_en, r_clear = ([module.add_wire(each)] for each in ("$write", "$r_en", "$r_clear"))
    sizes = {"A_SIGNED": 0, "A_WIDTH": len(writes), "Y_WIDTH": 1}
    module.cells[module.unused_name("$any")] = _cell("$reduce_or", sizes, {"A": writes, "Y": write})
    inputs = {"clk": clk, "write": write, "read": read, "clear": clear}
    flush = _cell(f"\\{name}_flush", {}, inputs | {"r_en": r_en, "r_clear": r_clear})
    module.cells[module.unused_name("\\flush")] = flush
    return r_en, r_clear


def _cell(kind: str, parameters: dict[str, int], ports: dict[str, Bits]) -> Cell:
    return Cell(
        kind,
        {f"\\{name}": str(int(value)) for name, value in parameters.items()},
        {f"\\{name}": joined(bits) for name, bits in ports.items()},
    )


def _check(memory: Cell, place: str) -> None:
    reads = zip(memory.flags("RD_CLK_ENABLE"), memory.flags("RD_CLK_POLARITY"))
    problems = {
        "has more than one write port": memory.number("WR_PORTS") > 1,
        "is written, and has initial contents too": HIGH in memory.flags("INIT"),
        "has a falling clock edge": LOW in memory.flags("WR_CLK_POLARITY") or (HIGH, LOW) in reads,
    }
    for problem, found in problems.items():
        if found:
            raise ValueError(f"the memory {place} {problem}, so it cannot be exported for an ASIC")


def _is_inverse(module: Module, result: Bits, operand: Bits) -> bool:
    return any(
        (module.port(cell, "A"), module.port(cell, "Y")) == (operand, result)
        for cell in module.cells.values()
        if cell.kind == "$not"
    )


def _lane_enables(enables: Bits) -> Bits:
    """Yosys has a write enable for each bit. Merge them into as few equal lanes as possible."""
    width = len(enables)
    size = max(
        size
        for size in range(1, width + 1)
        if width % size == 0 and all(enables[n] == enables[n - n % size] for n in range(width))
    )
    return enables[::size]


def _listed(macros: dict[str, Cell], name: str) -> Iterator[str]:
    yield ""
    yield "For an ASIC: nothing has a value at power-up. Reset it for one cycle or more."
    if not macros:
        yield "It has no memory."
        return
    total = sum(macro.number("DEPTH") * macro.number("WIDTH") for macro in macros.values())
    yield f"Each memory is an instance of {name}_ram, at the file's end. They hold {total} bits:"
    yield ""
    for place, macro in macros.items():
        unusual = [key for key, value in _USUAL.items() if macro.number(key) != value]
        others = "".join(f" {key}={macro.number(key)}" for key in unusual)
        yield f"memory {macro.number('DEPTH'):5} x {macro.number('WIDTH'):<4} {place}{others}"
