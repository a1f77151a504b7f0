"""After registers have moved into its DSPs and block RAMs, an ECP5 netlist is still its source."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

import pytest
from amaranth import Cat, Module, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kyberhdl import _tools as tools
from kyberhdl.flow import area
from kyberhdl.flow._netlist import read_top
from kyberhdl.flow._packing import pack_registers
from kyberhdl.memory import RAM
from kyberhdl.ntt import NTT
from kyberhdl.polymul import PointwiseMultiplier, PolyEngine, RowMultiplier
from kyberhdl.testing import simulator

from ..support import verilog

MODELS = {"MULT18X18D": "multiplier", "DP16KD": "block_ram"}
SETTINGS = re.compile(r"REG_|REGMODE_|DATA_WIDTH_")


class Medley(wiring.Component):
    """Registers that may move, and one that may not for each reason."""

    i: In(64)
    enable: In(2)
    clear: In(2)
    o: Out(640)

    def elaborate(self, platform):
        m, results, starts = Module(), [], iter(range(40))
        enable, other_enable, clear = *self.enable, self.clear.all()

        def held(value, when=1, *, clears=False, init=0):
            register = Signal(value.shape(), reset_less=True, init=init)
            with m.If(when):
                m.d.sync += register.eq(value)
            with m.If(clear if clears else 0):
                m.d.sync += register.eq(0)
            return register

        def factor(*args, **options):
            """Each has other bits of ``i``, and no register in common with another."""
            start = next(starts)
            return held(self.i[start : start + 10] ^ self.i[-10:], *args, **options)

        def fetched(width, depth, when=1, *, resets=True):
            ram = RAM(width, depth=depth, memory="block", wipe=False)
            m.submodules += ResetInserter(clear)(ram)
            m.d.comb += [
                Cat(ram.w_en, ram.w_addr[:3], ram.r_addr[:3], ram.w_data).eq(self.i),
                Cat(ram.w_addr[3:], ram.r_addr[3:]).eq(self.i[-3:].all().replicate(20)),
                ram.r_en.eq(other_enable),
            ]
            register = Signal(width, reset_less=not resets)
            results.append(register)
            with m.If(when):
                m.d.sync += register.eq(ram.r_data)
            with m.If(clear if resets else 0):
                m.d.sync += register.eq(0)

        shared, used_early = factor(), factor() * factor()
        results += [
            held(factor() * factor()),
            held(factor().as_signed() * factor().as_signed()),
            Cat(shared, held(shared * factor())),
            held(factor(enable) * factor(enable), enable),
            Cat(held(used_early), used_early[3]),
            held(factor() * factor(), clears=True),
            held(factor(enable) * factor(other_enable)),
            held(factor(clears=True) * factor(clears=True)),
            held(factor(~enable) * factor(~enable)),
            held(factor(init=5) * factor(), init=9),
            held(held(factor() * factor())[:12] * factor()),
        ]
        fetched(36, 512)
        fetched(36, 512, enable)
        fetched(18, 1024, enable)
        fetched(18, 1024, resets=False)
        m.d.comb += self.o.eq(Cat(results))
        return m


def packed(design, folder):
    area(design, "ecp5", folder)
    module = read_top(folder / "ecp5.json")
    pack_registers(module)
    return module


def nets(bits):
    return "{" + ", ".join(f"1'b{b}" if isinstance(b, str) else f"n{b}" for b in bits[::-1]) + "}"


def instance(number, cell):
    """A cell in Verilog. For our own models, numbered pins become vectors."""
    pins, settings = cell["connections"], cell["parameters"]
    if cell["type"] in MODELS:
        settings = {key: value for key, value in settings.items() if SETTINGS.match(key)}
        pins = defaultdict(list)
        for port in sorted(cell["connections"], key=lambda port: (len(port), port)):
            pins[port.rstrip("0123456789")] += cell["connections"][port]
    values = ", ".join(
        f".{key}({len(text)}'b{text})" if set(text) <= {*"01x"} else f'.{key}("{text.strip()}")'
        for key, text in settings.items()
    )
    wires = ", ".join(f".{port}({nets(bits)})" for port, bits in pins.items())
    return f"{MODELS.get(cell['type'], cell['type'])} #({values}) cell_{number} ({wires});"


def compare(design, module, folder, *, cycles):
    """Give the source and the netlist the same random inputs, and compare them in every cycle."""
    rng, ports = Random(1), {In: {}, Out: {}}
    for path, member, port in design.signature.flatten(design):
        ports[member.flow]["__".join(map(str, path))] = Value.cast(port)
    inputs, outputs = (Cat(ports[flow].values()) for flow in (In, Out))
    words, expected = [rng.getrandbits(len(inputs)) for _ in range(cycles)], []

    async def bench(ctx):
        for word in words:
            ctx.set(inputs, word)
            expected.append(ctx.get(outputs))
            await ctx.tick()

    sim = simulator(design)
    sim.add_testbench(bench)
    sim.run()

    def pins(*names):
        return nets([bit for name in names for bit in module["ports"][name]["bits"]])

    cells = [instance(*each) for each in enumerate(module["cells"].values())]
    declared = sorted({*re.findall(r"\bn\d+", "".join([*cells, pins(*module["ports"])]))})
    lines = [
        f"module bench; wire {', '.join(declared)};",
        f"reg clock = 0; reg [{len(inputs) - 1}:0] word;",
        f"assign {pins('clk', 'rst', *ports[In])} = {{word, 1'b0, clock}};",
        *cells,
        f'task step; begin #1 $display("%b", {pins(*ports[Out])}); clock = 1; #1 clock = 0; end',
        "endtask initial begin",
        *(f"word = {len(inputs)}'h{word:x}; step;" for word in words),
        "end endmodule",
    ]
    library = tools.yosys_data() / "lattice"
    models = "".join(tools.read(library / name) for name in ("common_sim.vh", "ccu2c_sim.vh"))
    lines += re.findall(
        r"(?ms)^module (?:LUT[24]|CCU2C|TRELLIS_(?:FF|DPR16X4))\b.*?^endmodule", models
    )
    tools.write(folder / "bench.v", "\n".join(lines))
    ours = Path(verilog.__file__).with_name("ecp5_cells.v")
    verilog.tool("iverilog", "-g2012", "-sbench", "-obench", "bench.v", ours, cwd=folder)
    found = verilog.tool("vvp", "-n", "bench", cwd=folder).split()
    assert len({*expected}) > 20
    assert found == [f"{word:0{len(outputs)}b}" for word in expected]


def registers_in(module):
    """How many DSPs have registers for their factors and their product, and RAMs for their data."""
    found = Counter(
        key
        for cell in module["cells"].values()
        for key, value in cell["parameters"].items()
        if value in ("CLK0", "OUTREG")
    )
    return found["REG_INPUTA_CLK"], found["REG_OUTPUT_CLK"], found["REGMODE_B"]


def test_registers_move_only_where_nothing_changes(tmp_path):
    module = packed(Medley(), tmp_path)
    compare(Medley(), module, tmp_path, cycles=200)
    assert registers_in(module) == (7, 8, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "options", "moved"),
    [
        (NTT, {"lanes": 2, "direction": "both"}, (7, 7, 10)),
        (PointwiseMultiplier, {"lanes": 4, "terms": 2, "memory": "block"}, (8, 0, 2)),
        (RowMultiplier, {"lanes": 2}, (11, 0, 0)),
        (PolyEngine, {"slots": 2, "memory": "lut"}, (2, 2, 0)),
    ],
)
def test_a_packed_block_behaves_as_its_source(block, options, moved, tmp_path):
    module = packed(block(**options), tmp_path)
    compare(block(**options), module, tmp_path, cycles=9000 if block is PolyEngine else 1500)
    assert registers_in(module) == moved
