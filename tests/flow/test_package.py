"""``generate --package``, as FuseSoC and an SVD parser take it."""

import os
import re
import sys
from pathlib import Path

import pytest
from cmsis_svd import SVDParser
from cmsis_svd.model import SVDAccessType, SVDModifiedWriteValuesType

from kyberhdl.bus import REGISTERS, WishboneKEM, c_driver
from kyberhdl.flow.catalogue import DESIGNS
from kyberhdl.flow.export._package import package
from kyberhdl.flow.export._pins import pins_of
from kyberhdl.flow.export._verilog import Export
from kyberhdl.kem import KEM

from ..support.missing import require
from ..support.program import kyberhdl
from ..support.verilog import memories, tool

slow = pytest.mark.slow
CORES = [name for name in DESIGNS if name.startswith("kem-")]


def make(words, folder):
    outcome = kyberhdl(f"generate {words} --name dut --json --package", folder / "ip")
    assert outcome.status == 0, outcome.err
    assert sorted(map(Path, outcome.json["files"])) == sorted((folder / "ip").rglob("*.*"))
    return folder / "ip" / "dut.v"


def fusesoc(target, folder, *options, core="kyberhdl:ip:dut"):
    require("iverilog", "verilator")
    homes = {f"XDG_{kind}_HOME": str(folder) for kind in ("CACHE", "CONFIG", "DATA")}
    command = ["-m", "fusesoc.main", "--cores-root", "ip", "run", "--target", target, core]
    return tool(sys.executable, *command, *options, cwd=folder, env=os.environ | homes)


def passes(folder):
    assert "%" not in fusesoc("lint", folder)
    assert re.search(r"^PASSED: [1-9]\d* words", fusesoc("sim", folder), re.MULTILINE)


@pytest.mark.parametrize("words", ["compress", "parse --set dense=false --bus axis --asic"])
def test_a_block_passes_both_targets(words, tmp_path):
    make(words, tmp_path)
    passes(tmp_path)


OWN = """
from amaranth import Module
from amaranth.lib import wiring
from kyberhdl.stream import Fork, stream_in, stream_out

class Mute(wiring.Component):
    i: stream_in(12)
    o: stream_out(12).array(2)

    def elaborate(self, platform):
        m = Module()
        m.submodules.fork = fork = Fork(12)
        wiring.connect(m, wiring.flipped(self.i), fork.i)
        for inner, outer in zip(fork.o, self.o):
            wiring.connect(m, inner, wiring.flipped(outer))
        return m

class Twice(Mute):
    def known_answers(self):
        yield {"i": [1, 0xABC], "o__0": [1, 0xABC], "o__1": [1, 0xABC]}
"""


@pytest.mark.parametrize(("words", "checked"), [("Twice --bus axis", 4), ("Mute", 0)])
def test_a_users_own_component(words, checked, tmp_path, monkeypatch):
    (tmp_path / "packaged.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    make(f"packaged:{words}", tmp_path)
    assert f"PASSED: {checked} words" in fusesoc("sim", tmp_path)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        (r"(assign o_data = )", r"\1~", "word 0 of o is"),
        (r"(assign o_valid = ).*", r"\g<1>1'bx;", "a valid is unknown"),
        (r"(assign i_ready = ).*", r"\g<1>1'bx;", "a ready is unknown"),
    ],
)
def test_the_bench_fails_a_wrong_design(right, wrong, cause, tmp_path):
    path = make("skid-buffer", tmp_path)
    top = r"module dut\(.*?endmodule"
    broken = """module dut(input clk, rst, i_valid, o_ready, input [63:0] i_data,
                           output i_ready, o_valid, output [63:0] o_data);
        assign i_ready = o_ready;
        assign o_valid = i_valid;
        assign o_data = i_data;
    endmodule"""
    path.write_text(re.sub(top, re.sub(right, wrong, broken), path.read_text(), flags=re.DOTALL))
    with pytest.raises(AssertionError, match=f"FAILED: {cause}"):
        fusesoc("sim", tmp_path)


@slow
@pytest.mark.parametrize("bus", ["", "--bus axis"])
@pytest.mark.parametrize("design", sorted(set(DESIGNS) - set(CORES)))
def test_every_block_gives_its_known_answers_from_all_x(design, bus, tmp_path):
    memories(make(f"{design} {bus} --asic", tmp_path))
    passes(tmp_path)


@slow
@pytest.mark.parametrize(
    "words",
    [
        *CORES,
        "kem-fast --bus axis --tkeep",
        *(f"kem-fast --bus packet --secrets {each}" for each in ("bus", "ports", "sealed")),
    ],
)
def test_a_core_gives_its_known_answers_from_all_x(words, tmp_path):
    listed = memories(make(f"{words} --params ML-KEM-512 --asic", tmp_path))
    assert listed and not re.search("REGISTERED|READ_FIRST", str(listed.values()))
    passes(tmp_path)


@slow
@pytest.mark.parametrize(
    "words", ["kem-fast --bus axi4-lite", *(f"{c} --bus wishbone" for c in CORES)]
)
def test_the_driver_passes_its_self_test_from_random_contents(words, tmp_path):
    make(f"{words} --params ML-KEM-512 --asic", tmp_path)
    assert "%" not in fusesoc("lint", tmp_path)
    assert "PASSED: the self test" in fusesoc("sim", tmp_path)
    [program] = tmp_path.glob("build/*/sim/Vkyberhdl_tb")
    for seed in range(2, 10):
        assert tool(program, f"+verilator+seed+{seed}").startswith("PASSED: the self test")


@pytest.fixture(scope="module")
def register_block(tmp_path_factory):
    """Its package, but for the Verilog."""
    folder = tmp_path_factory.mktemp("package")
    hostile = 'a: "b" <c> & #d\n$(e) ü'
    block = WishboneKEM(KEM())
    dut = Export("on", "", list(pins_of(block)))
    for name, text in package(block, dut, description=hostile, stimulus={}).items():
        (folder / "ip" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "ip" / name).write_text(text, "utf-8")
    return folder


def test_fusesoc_finds_the_driver_and_takes_any_description(register_block):
    command = ["-m", "fusesoc.main", "--cores-root", "ip", "core", "show", "kyberhdl:ip:on"]
    homes = {f"XDG_{kind}_HOME": str(register_block) for kind in ("CACHE", "CONFIG", "DATA")}
    shown = tool(sys.executable, *command, cwd=register_block, env=os.environ | homes)
    assert 'a: "b" <c> & #d\n$(e)' in shown
    core = (register_block / "ip" / "on.core").read_text("utf-8")
    for name, text in c_driver().items():
        assert (register_block / "ip" / name).read_text("utf-8") == text and f"- {name}:" in core


def test_the_svd_is_valid_and_has_the_register_map(register_block):
    parser = SVDParser.for_xml_file(str(register_block / "ip" / "on.svd"))
    [peripheral] = parser.get_device(xml_validation=True).get_peripherals()
    found = {each.name.lower(): each for each in peripheral.get_registers()}
    assert list(found) == list(REGISTERS)
    for name, register in REGISTERS.items():
        assert (found[name].address_offset, found[name].size) == (register.offset, 32)
        fields = [(f.name.lower(), f.bit_offset, f.bit_width) for f in found[name].get_fields()]
        assert fields == [(each.name, each.shift, each.width) for each in register.fields]
    assert {name for name in found if found[name].read_action} == {
        "data_out",
        "secret_out",
        "claim",
    }
    assert found["command"].access == SVDAccessType.WRITE_ONLY
    status = {each.name: each for each in found["status"].get_fields()}
    assert status["BUSY"].access == SVDAccessType.READ_ONLY
    assert status["DONE"].modified_write_values == SVDModifiedWriteValuesType.ONE_TO_CLEAR


def test_a_name_that_fusesoc_cannot_take_is_refused(tmp_path):
    assert "'a$'" in kyberhdl("generate fifo --name a$ --package", tmp_path).complaint()
    assert not any(tmp_path.iterdir())


def test_the_driver_is_valid_cpp_too(register_block):
    """Verilator's makefile compiles it so."""
    tool("g++", "-fsyntax-only", *sorted((register_block / "ip").glob("*.c")))
