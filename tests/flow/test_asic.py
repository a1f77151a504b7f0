"""``generate --asic``. ``test_package.py`` runs every core from all X and from random contents."""

import re
from pathlib import Path

import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from kyberhdl.flow.export import to_verilog
from kyberhdl.memory import RAM, rom
from kyberhdl.stream import FixedSequence

from ..support.program import kyberhdl
from ..support.verilog import lint, memories, tool

MANUAL = Path(__file__).parents[2] / "docs" / "verilog.md"


class Memories(wiring.Component):
    """One of each kind."""

    i: In(32)
    o: Out(8 * 10)

    def elaborate(self, platform):
        m = Module()
        w_addr, r_addr, value = self.i[:3], self.i[3:6], self.i[8:16]
        w_en, r_en = self.i[16:18], self.i[18]
        m.submodules.wiped = wiped = RAM(8, depth=8, wipe=False)
        m.d.comb += [wiped.w_en.eq(w_en), wiped.w_addr.eq(w_addr), wiped.w_data.eq(value)]
        m.d.comb += [wiped.r_en.eq(r_en), wiped.r_addr.eq(r_addr)]
        words = [wiped.r_data, rom(m, 8, [3, 1, 4, 1, 5, 9, 2, 6], r_addr)]

        def memory(
            name, address=r_addr, granularity=None, through=False, domains=("sync",), en=r_en
        ):
            m.submodules[name] = cells = Memory(shape=8, depth=8, init=[])
            write = cells.write_port(granularity=granularity)
            m.d.comb += [write.en.eq(w_en), write.addr.eq(w_addr), write.data.eq(value)]
            for number, domain in enumerate(domains):
                read = cells.read_port(domain=domain, transparent_for=[write] * through)
                m.d.comb += read.addr.eq(~address if number else address)
                m.d.comb += [read.en.eq(en)] * (domain == "sync")
                words.append(read.data)

        memory("one_port", address=w_addr, granularity=4)
        memory("in_turn", address=w_addr, en=~w_en[0])
        memory("through", through=True)
        memory("twice", domains=("sync", "comb"))
        memory("preset", domains=("comb",))
        held = Signal(8, init=0xA5)
        m.d.sync += held.eq(words.pop())
        m.submodules.table = table = Memory(shape=8, depth=8, init=range(10, 18))
        entry = table.read_port()
        m.d.comb += entry.addr.eq(r_addr)
        for number, word in enumerate([*words, held, entry.data]):
            m.d.comb += self.o.word_select(number, 8).eq(word)
        return m


BOTH = """
module both;
    reg clk = 0, rst = 0;
    reg [31:0] i = 0;
    wire [79:0] expected, given;
    integer cycle;
    fpga a(.clk(clk), .rst(rst), .i(i), .o(expected));
    chip b(.clk(clk), .rst(rst), .i(i), .o(given));
    initial begin
        for (cycle = 0; cycle < 3000; cycle = cycle + 1) begin
            i = $random;
            rst = $random % 16 == 0;
            #1 if (cycle > 300 && (given !== expected || ^given === 1'bx)) $fatal(1, "%h", given);
            clk = 1;
            #1 clk = 0;
        end
        $display("the same");
    end
endmodule
"""


def test_every_kind_of_memory_does_as_on_an_fpga(tmp_path):
    fpga, chip, both = (tmp_path / f"{name}.v" for name in ("fpga", "chip", "both"))
    fpga.write_text(to_verilog(Memories(), "fpga"))
    chip.write_text(to_verilog(Memories(), "chip", asic=True))
    both.write_text(BOTH)
    assert memories(chip) == {
        "block.wiped.cells": "8 x 8",
        "block.one_port": "8 x 8 LANES=2 SINGLE_PORT=1 READ_FIRST=1",
        "block.in_turn": "8 x 8 SINGLE_PORT=1",
        "block.through": "8 x 8 REGISTERED=0",
        "block.twice_0": "8 x 8 READ_FIRST=1",
        "block.twice_1": "8 x 8 REGISTERED=0",
        "block.preset": "8 x 8 REGISTERED=0",
    }
    lint(fpga, chip)
    tool("iverilog", "-o", tmp_path / "both", both, fpga, chip)
    assert tool("vvp", tmp_path / "both") == "the same\n"


class Unfit(wiring.Component):
    i: In(8)
    o: Out(8)

    def __init__(self, writers, init):
        self.writers, self.contents = writers, init
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.cells = cells = Memory(shape=8, depth=4, init=self.contents)
        for number in range(self.writers):
            write = cells.write_port()
            m.d.comb += [write.en.eq(self.i[number]), write.addr.eq(self.i[2 * number :])]
            m.d.comb += write.data.eq(self.i)
        read = cells.read_port()
        m.d.comb += [read.addr.eq(self.i[6:]), self.o.eq(read.data)]
        return m


@pytest.mark.parametrize(
    ("writers", "init", "cause"),
    [(2, [], "more than one write port"), (1, [7], "initial contents")],
)
def test_a_memory_that_no_macro_can_be_is_refused(writers, init, cause):
    with pytest.raises(ValueError, match=rf"the memory block\.cells .*{cause}"):
        to_verilog(Unfit(writers, init), "chip", asic=True)


# As macros do, it gives rubbish for a word that is read as it is written, and has no reset. It
# fails if its latch, while the wrapper hides it, keeps a word that the memory has lost.
MACRO = """
module your_macro #(parameter W = 1, D = 1, A = 1) (
    input clk, we, input [A-1:0] wa, input [W-1:0] d, input re, input [A-1:0] ra,
    output reg [W-1:0] q
);
    reg [W-1:0] words [0:D-1];
    reg [A-1:0] source;
    reg wrote;
    always @(posedge clk) begin
        if (we) words[wa] <= d;
        if (re) q <= we && wa == ra ? 'x : words[ra];
        if (re) source <= ra;
        wrote <= we;
        if (kem_ram.cleared && !wrote && q !== words[source]) $fatal(1, "%m keeps %h", q);
    end
endmodule
"""
[WRAPPER] = re.findall(r"```systemverilog\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)

# Writes a secret and reads it. Then a reset of `held` cycles, with zeros to write, wipes the RAM.
WIPE = """
module wipe;
    reg clk = 0, rst = 1, w_en = 0, r_en = 0;
    reg [7:0] w_data = 0;
    wire [7:0] r_data;
    integer held;
    kem ram(.clk(clk), .rst(rst), .w_en(w_en), .w_addr(2'd3), .w_data(w_data), .r_en(r_en),
            .r_addr(2'd3), .r_data(r_data));
    task tick(input integer cycles); repeat (cycles) begin #1 clk = 1; #1 clk = 0; end endtask
    initial for (held = 4; held < 10; held = held + 1) begin
        tick(1); rst = 0; tick(2);
        {w_en, w_data} = 9'h1A5; tick(1);
        {w_en, r_en} = 2'b01; tick(1);
        $write("%h ", ram.block.cells.macro.q);
        {w_en, r_en, w_data, rst} = 1; tick(held);
        rst = 0; tick(2);
        $display("%h %h", ram.block.cells.macro.q, r_data);
        rst = 1;
    end
endmodule
"""


def test_a_wipe_reaches_the_output_latch_of_a_macro(tmp_path):
    source = to_verilog(RAM(8, depth=4), "kem", asic=True) + WRAPPER + MACRO + WIPE
    (tmp_path / "all.sv").write_text(source)
    tool("iverilog", "-g2012", "-DKEM_OWN_RAM", "-o", "bench", "all.sv", cwd=tmp_path)
    assert tool("vvp", "bench", cwd=tmp_path) == 6 * "a5 00 00\n"


IDLE = """
module idle;
    reg clk = 0;
    wire [7:0] word;
    kem sequence_(.clk(clk), .rst(1'b1), .running(1'b0), .o_ready(1'b0), .o_data(word));
    initial begin #1 clk = 1; #1 $display("%h", word); end
endmodule
"""


def test_one_cycle_of_reset_leaves_no_x_in_a_sequence_that_has_not_started(tmp_path):
    source = to_verilog(FixedSequence(8, [0xA5, 0x5A]), "kem", asic=True) + IDLE
    (tmp_path / "all.v").write_text(source)
    tool("iverilog", "-o", "bench", "all.v", cwd=tmp_path)
    assert tool("vvp", "bench", cwd=tmp_path) == "a5\n"


@pytest.mark.parametrize(
    "design", ["ntt-inplace", pytest.param("kem-fast --params ML-KEM-512", marks=pytest.mark.slow)]
)
def test_the_manuals_wrapper_takes_the_place_of_the_memories(design, tmp_path):
    assert kyberhdl(f"generate {design} --asic --name kem --package", tmp_path).status == 0
    (tmp_path / "own.sv").write_text(WRAPPER + MACRO)
    assert memories(tmp_path / "kem.v")
    sources = ["kem.v", "own.sv", "sim/tb.sv"]
    tool("iverilog", "-g2012", "-DKEM_OWN_RAM", "-o", "bench", *sources, cwd=tmp_path)
    assert tool("vvp", "bench", cwd=tmp_path).startswith("PASSED")
