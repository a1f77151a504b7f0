"""The tiny core on the small boards and on none, from the command line to the serial pins."""

import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from kyberhdl.bus.link._format import BAUD
from kyberhdl.flow._netlist import read_top
from kyberhdl.flow._synthesis import area
from kyberhdl.host import SerialKEM
from kyberhdl.params import ML_KEM_512, ML_KEM_768

from ..support import netlist_board
from ..support.cores import exchange
from ..support.program import kyberhdl

slow = pytest.mark.slow
CONTENTS = [n % 128 for n in range(287)]


def build(flags, folder):
    report = kyberhdl(f"build --board icebreaker --json {flags} --output-dir", folder).json
    assert (report["design"], report["error"]) == ("kem-tiny", None)
    assert (report["resources"]["spram"], report["resources"]["dsp"]) == (2, 1)
    assert (folder / report["bitstream"]).stat().st_size > 100_000
    return report


class Table(wiring.Component):
    """A table that fills neither the depth nor the width of its block RAM."""

    address: In(9)
    data: Out(7)

    def elaborate(self, platform):
        m = Module()
        m.submodules.table = table = Memory(shape=7, depth=len(CONTENTS), init=CONTENTS)
        port = table.read_port()
        m.d.comb += [port.addr.eq(self.address), self.data.eq(port.data)]
        return m


def test_a_block_ram_loses_none_of_its_contents(tmp_path):
    area(Table(), "ice40", tmp_path)
    cells = read_top(tmp_path / "ice40.json")["cells"].values()
    [ram] = [cell["parameters"] for cell in cells if cell["type"] == "SB_RAM40_4K"]
    assert sum(ram[f"INIT_{n:X}"].count("1") for n in range(16)) == sum(
        map(int.bit_count, CONTENTS)
    )


@slow
def test_it_meets_24_mhz(tmp_path):
    report = build("--design kem-tiny --clock 24", tmp_path)
    assert report["fmax_mhz"] >= report["clock_mhz"] == 24


def check_exchange(board, params):
    assert board.leds_after(100_000) == set()
    for _ in range(40):
        if lit := board.leds_after(100_000):
            break
    assert lit == {"green"}

    good, kem = exchange(params), SerialKEM(board, timeout=3600, attempts=1)
    assert kem.keygen(good.seed) == good.ek
    assert kem.encaps(good.ek, good.m) == (good.key, good.c)
    assert kem.decaps(good.c) == good.key


@slow
def test_the_icebreakers_netlist_makes_a_key_exchange(tmp_path):
    """At the oscillator's own rate, since Yosys has no model of the PLL."""
    divisor = round(build("--clock 12", tmp_path)["clock_mhz"] * 1e6 / BAUD)
    check_exchange(netlist_board.icebreaker(tmp_path, divisor=divisor), ML_KEM_768)


@slow
def test_the_tang_nanos_netlist_makes_a_key_exchange(tmp_path):
    report = kyberhdl("build --board tang_nano_9k --json --output-dir", tmp_path).json
    assert (report["design"], report["bitstream"]) == ("kem-tiny", "top.fs")
    assert report["fmax_mhz"] >= report["clock_mhz"] == 27 and report["resources"]["dsp"] == 0
    check_exchange(netlist_board.tang_nano_9k(tmp_path, divisor=round(27e6 / BAUD)), ML_KEM_768)


@slow
@pytest.mark.parametrize(
    "design, more_pins",
    [
        ("kem-tiny --params ML-KEM-512", ""),
        ("tests.support.builds:crossed", ", .kem_clk(clock), .kem_rst(rst)"),
    ],
)
def test_the_export_for_a_uart_makes_a_key_exchange(design, more_pins, tmp_path):
    flags = "--bus uart --clock 16 --baud 2000000 --name dut -o"
    assert kyberhdl(f"generate {design} {flags}", tmp_path / "dut.v").status == 0
    wiring = f"""
      reg [4:0] count = 0;
      wire rst = !count[4], passed, failed;
      always @(posedge clock) count <= count + rst;
      assign red_n = !failed, green_n = !passed;
      dut chip(.clk(clock), .rst(rst), .rx(rx), .tx(tx),
               .passed(passed), .failed(failed){more_pins});
    """
    check_exchange(netlist_board.Board(tmp_path, wiring, "dut.v", divisor=8), ML_KEM_512)
