"""Synthesis keeps whatever is held twice: control registers, and both cores in lockstep."""

import re

import pytest
from amaranth import Cat, Module, Signal
from amaranth.back import rtlil
from amaranth.lib import wiring

from kyberhdl._kem import lockstep
from kyberhdl._kem.units.redundancy import HeldTwice
from kyberhdl.flow import area
from kyberhdl.flow._netlist import read_top
from kyberhdl.flow._synthesis import FAMILIES
from kyberhdl.kem import KEM
from kyberhdl.params import ML_KEM_512

IDLE_FLAGS = 2  # they compare the writes to memories, and `Small` has none


class Registers(wiring.Component):
    """One of each kind that is copied. Those that only an input loads are the easiest to merge."""

    i: wiring.In(3)
    o: wiring.Out(9)

    def elaborate(self, platform):
        m = Module()
        sampled, count, entry = Signal(3), Signal(3, init=5), Signal(3, reset_less=True)
        m.d.sync += [sampled.eq(self.i), count.eq(count + self.i[0])]
        with m.If(count[0]):
            m.d.sync += entry.eq(self.i)
        m.d.comb += self.o.eq(Cat(sampled, count, entry))
        return m


class Small(KEM):
    """It has a core's ports, and no register with a bit that is constant or unused."""

    def __init__(self, **options):
        super().__init__(ML_KEM_512, width=8, **options)

    def elaborate(self, platform):
        if self.lockstep:
            return lockstep.assemble(self, [Small(), Small()], platform)
        m, registers, twice = Module(), Registers(), HeldTwice()
        m.submodules.registers = twice.around(registers)
        m.d.comb += registers.i.eq(self.i.payload.data)
        for n, port in enumerate((self.o, self.o_secret, self.status)):
            m.d.comb += [Cat(port.payload).eq(registers.o), port.valid.eq(registers.o[n + 3])]
        m.d.comb += [self.cmd.ready.eq(twice.damaged), self.i.ready.eq(registers.o[0])]
        return m


def register_bits(design):
    text = rtlil.convert(design, emit_src=False)
    return sum(map(int, re.findall(r"cell \$dff .*\n\s*parameter \\WIDTH (\d+)", text)))


def flip_flops_by_name(folder, family):
    """For each signal of the source, the outputs of the flip-flops that hold it.

    One whose only input is the clock is left out: it is the copy of a bit that never changes.
    """
    top, source = (read_top(folder / f"{name}.json") for name in (family, f"{family}-names"))
    stored = set()
    for pins in (cell["connections"] for cell in top["cells"].values()):
        inputs = [bit for pin in pins if pin != "Q" for bit in pins[pin] if isinstance(bit, int)]
        if len(inputs) > 1:
            stored.update(pins.get("Q", ()))
    names = top["netnames"].keys() & source["netnames"].keys()
    return {name: stored.intersection(top["netnames"][name]["bits"]) for name in names}


@pytest.mark.parametrize(  # Yosys first reads the 7-series' large cell library
    "family", [pytest.param(each, marks=[pytest.mark.slow] * (each == "xc7")) for each in FAMILIES]
)
def test_every_register_of_a_small_pair_stays(family, tmp_path):
    bits = register_bits(Small(lockstep=True))
    assert bits > 2 * register_bits(Small()) > 4 * register_bits(Registers())
    assert area(Small(lockstep=True), family, tmp_path)["ff"] == bits - IDLE_FLAGS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("profile", "family"),
    [*(("tiny", family) for family in FAMILIES), ("compact", "ecp5"), ("fast", "xc7")],
)
def test_no_flip_flop_of_a_whole_core_serves_as_its_own_copy(profile, family, tmp_path):
    alone, pair = (
        area(KEM(ML_KEM_512, profile=profile, lockstep=each), family, tmp_path)["ff"]
        for each in (False, True)
    )
    assert pair >= 2 * alone + 3 * 2 * 66  # and the gates of the two data ports

    nets = flip_flops_by_name(tmp_path, family)
    first, second = (
        {bit for name in nets if name.startswith(f"copy_{n}.") for bit in nets[name]}
        for n in range(2)
    )
    assert len(first) > alone / 2 and not first & second
    copies = [name for name in nets if name.endswith("_copy") and nets[name]]
    # An iCE40 inverts the one of each pair that powers up as 1, which loses its name. A pair that
    # had been merged into one plain flip-flop would keep both names, and fail below.
    assert len(copies) > (10 if family == "ice40" else 100)
    assert [n for n in copies if nets[n] & nets.get(n.removesuffix("_copy"), set())] == []
