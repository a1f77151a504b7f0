"""``kyberhdl build`` for 7-series parts, with stand-ins for Vivado and openXC7."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from kyberhdl.flow._netlist import read_top
from kyberhdl.flow._synthesis import Area, count
from kyberhdl.flow.boards import _bitstream as bitstream
from kyberhdl.flow.boards import _openxc7, _xilinx

from ..support import nextpnr_xilinx
from ..support.builds import build
from ..support.missing import require
from ..support.program import kyberhdl

ICARUS = shutil.which("iverilog"), shutil.which("vvp")
VERILATOR, PATH = shutil.which("verilator"), os.environ["PATH"]
SAFE = _openxc7.PLACEABLE - {"DSP48E1", "PLLE2_BASE", "PLLE2_ADV"}
XRAY = "share/nextpnr/external/prjxray-db/artix7/xc7a{}tcsg324-1/part.yaml"
# Each layout's router, and its databases for the two Artys.
LAYOUTS = {
    "tarball": ("himbaechel", "share/nextpnr/himbaechel/xilinx/chipdb-xc7a{die}t.bin"),
    "apio": ("himbaechel", "chipdb/chipdb-xc7a{die}t.bin"),
    "apio 1.6": ("classic", "chipdb/xc7a{size}tcsg324.bin"),
    "nix": ("classic", "../elsewhere/xc7a{size}tcsg324.bin"),
}
# Project X-Ray's programs, which need the part's folder in its database and something to convert.
FASM2FRAMES = """[ "$1 $3" = "--part --db-root" ] && [ -f "$4/$2/part.yaml" ] && cat "$5" """
XC7FRAMES2BIT = """[ "$1 $3 $5 $7" = "--part_name --part_file --frm_file --output_file" ] &&
[ -f "$4" ] && [ -s "$6" ] && cp "$6" "$8" """

BENCH = """
module IBUF(input I, output O); assign O = I; endmodule
module BUFG(input I, output O); assign O = I; endmodule
module OBUFT(input I, input T, output O); assign O = T ? 1'bz : I; endmodule
module bench;
  reg clk = 0; wire failed, passed; integer t = 0;
  always #5 clk = !clk;
  top dut(.clk100_0__io(clk), .rst_0__io(1'b1), .led_0__io(failed), .led_1__io(passed) UART);
  always @(posedge clk) begin
    t <= t + 1;
    if (passed === 1 || failed === 1 || t == 200000) begin
      $display("%0d %b %b", t, passed, failed); $finish(0);
    end
  end
endmodule
"""


@pytest.fixture
def no_synthesis(monkeypatch):
    """Every design takes 19,000 LUTs, unless a test changes the dictionary."""
    resources = {"lut": 19000, "dsp": 0}

    def synthesise(source, family, folder, *, name, command=None):
        empty = json.dumps({"modules": {"top": {"cells": {}, "netnames": {}, "ports": {}}}})
        for file in (f"{name}.json", f"{name}-names.json"):
            (folder / file).write_text(empty)
        return Area(resources, {}, {})

    for module in (bitstream, _openxc7):
        monkeypatch.setattr(module, "synthesise", synthesise)
    monkeypatch.setattr(_xilinx, "write_verilog", lambda rtlil, comments: rtlil)
    return resources


@pytest.fixture
def openxc7(tmp_path, install, monkeypatch):
    """Gives a function that unpacks it, puts its bin on PATH, and says how its router behaves."""
    root = tmp_path / "open xc7"
    monkeypatch.delenv("NEXTPNR_XILINX")
    monkeypatch.setenv("PATH", f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)

    def unpack(layout="tarball", **scenario):
        engine, database = LAYOUTS[layout]
        (root / "bin").mkdir(parents=True, exist_ok=True)
        for size, die in (100, 100), (35, 50):
            for file in (XRAY.format(size), database.format(size=size, die=die)):
                (root / file).parent.mkdir(parents=True, exist_ok=True)
                (root / file).touch()
        if layout == "nix":
            monkeypatch.setenv("ARTIX7_CHIPDB", "elsewhere")
        router = shlex.join([sys.executable, "-SI", nextpnr_xilinx.__file__])
        install(root / "bin/nextpnr-xilinx", f'exec {router} "$0" "$@"')
        install(root / "bin/fasm2frames", FASM2FRAMES)
        install(root / "bin/xc7frames2bit", XC7FRAMES2BIT)
        (root / "bin/scenario.json").write_text(json.dumps({"engine": engine} | scenario))
        return root

    return unpack


@pytest.fixture
def vivado(install, monkeypatch):
    """Gives a function that sets the worst slacks for setup, hold and pulse width."""
    require("tclsh")
    script = Path(nextpnr_xilinx.__file__).with_name("vivado.tcl")
    install("vivado", f'exec tclsh {shlex.quote(str(script))} "$@"')
    monkeypatch.setenv("SLACKS", "2.000 0.050 4.500")
    return lambda slacks: monkeypatch.setenv("SLACKS", slacks)


def given(folder):
    """The router's options."""
    return json.loads((folder / "arguments.json").read_text())


def cells(folder):
    """Of the netlist that the router was given."""
    top = read_top(folder / given(folder)["json"])
    return Counter(cell["type"] for cell in top["cells"].values())


def test_without_a_toolchain_both_projects_are_written(tmp_path, install):
    result, report = build("--board arty_a7 --variant 35t --design modmul --clock 50", tmp_path)
    assert result.status == 0 and "No bitstream was made" in result.out
    assert "github.com/openXC7/distribution" in result.out and "bin on PATH" in result.out
    assert "vivado -mode batch" in result.out and "20,800" in result.out
    assert (report["bitstream"], report["fmax_mhz"], report["toolchain"]) == (None, None, None)
    assert (report["clock_mhz"], report["resources"]["dsp"]) == (50, 1)
    assert "xc7a35ticsg324-1L" in (tmp_path / "top.tcl").read_text()
    constraints = (tmp_path / "top.xdc").read_text()
    assert "create_clock -period 10.0 [get_ports {clk100_0__io}]" in constraints
    assert set(re.findall(r"LOC (\w+)", constraints)) == {"E3", "C2", "H5", "J5"}
    assert "PLLE2_BASE" in (tmp_path / "top.v").read_text()


def test_both_top_levels_pass_their_test(tmp_path, install, monkeypatch):
    if not all(ICARUS):
        pytest.skip("Icarus Verilog is not installed")
    monkeypatch.setattr(bitstream, "synthesise", lambda *args, **_: Area({"lut": 0}, {}, {}))
    (tmp_path / "bench.v").write_text(BENCH.replace("UART", ""))
    ends = {}
    for file, mhz in ("top.v", 100), ("openxc7.v", 50):
        build(f"--board arty_a7 --design modmul --clock {mhz}", tmp_path)
        for language in ("-g2005", "-g2012"):
            subprocess.run([ICARUS[0], language, "bench.v", file], cwd=tmp_path, check=True)
            printed = subprocess.check_output([ICARUS[1], "-n", "a.out"], cwd=tmp_path, text=True)
            ends[file], *leds = map(int, printed.split())
            assert leds == [1, 0]
    assert ends["openxc7.v"] == pytest.approx(2 * ends["top.v"], rel=0.01)


def test_openxc7_gets_only_what_it_places_and_gets_right(tmp_path, openxc7):
    openxc7()
    folder = tmp_path / "a b"
    result, report = build("--board arty_a7 --design tests.support.builds:Delayed", folder)
    assert result.status == 0 and "warning" not in result.err and report["toolchain"] == "openxc7"
    built = cells(folder)
    assert built.keys() <= SAFE and count(built, "xc7") == report["resources"]
    assert built["BUFG"] == 1

    # Taken elsewhere, the script makes its netlist from the Verilog, with YoWASP's Yosys.
    for file in ("openxc7.json", "top.bit"):
        (folder / file).unlink()
    subprocess.run(["sh", "a b/openxc7.sh"], check=True)
    assert cells(folder).keys() <= SAFE and (folder / "top.bit").exists()
    assert count(cells(folder), "xc7")["ff"] == pytest.approx(report["resources"]["ff"], rel=0.1)


@pytest.mark.parametrize("variant", ["100T", "35T"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_spoken_to_in_its_own_way(layout, variant, tmp_path, openxc7, no_synthesis):
    openxc7(layout)
    result, report = build(f"--board arty_a7 --variant {variant} --design fifo", tmp_path / "a b")
    assert (result.status, report["bitstream"], report["fmax_mhz"]) == (0, "top.bit", 124.3)
    options = given(tmp_path / "a b")
    is_classic = LAYOUTS[layout][0] == "classic"
    assert report["clock_mhz"] == float(options["freq"]) == (50 if is_classic else 100)
    assert options.get("placer") == (None if is_classic else "static")
    assert ("upper bound" in result.out) == is_classic
    assert [name for name, _ in report["critical_path"]] == ["start", "end"]
    assert report["critical_path"][-1][1] == pytest.approx(1000 / 124.3, abs=0.05)
    assert re.search("Packing: .*\n.*Placing: .*\n.*Routing: ", result.err)


@pytest.mark.parametrize(
    "layout, flags, risks, has_pll, has_dsps",
    [
        ("tarball", "--clock 25", [], False, False),
        ("nix", "--clock 100", ["above 50 MHz"], False, False),
        ("tarball", "--clock 40", ["never locks"], True, False),
        ("tarball", "--set multiplier=dsp", ["gets DSPs wrong"], False, True),
    ],
)
def test_who_asks_for_more_is_told_the_risk(
    layout, flags, risks, has_pll, has_dsps, tmp_path, openxc7, no_synthesis
):
    openxc7(layout)
    result, report = build(f"--board arty_a7 --design modmul {flags}", tmp_path)
    assert report["options"]["multiplier"] == ("dsp" if has_dsps else "lut")
    warnings = [line for line in result.err.splitlines() if "warning" in line]
    assert len(warnings) == len(risks) and all(map(str.__contains__, warnings, risks))
    assert ("PLLE2_BASE" in (tmp_path / "openxc7.v").read_text()) == has_pll
    assert ("-nodsp" in (tmp_path / "openxc7.sh").read_text()) != has_dsps


@pytest.mark.parametrize(
    "layout, piece, message",
    [
        ("tarball", "bin/nextpnr-xilinx", "nextpnr-xilinx was not found.*openXC7/distribution"),
        ("tarball", "bin/fasm2frames", "fasm2frames was not found"),
        ("tarball", "bin/xc7frames2bit", "xc7frames2bit was not found"),
        ("tarball", XRAY.format(100), "part.yaml.*PRJXRAY_DB_DIR"),
        ("tarball", LAYOUTS["tarball"][1].format(die=100), "chipdb-xc7a100t.bin.*CHIPDB_DIR"),
        ("apio 1.6", "chipdb/xc7a100tcsg324.bin", "apio gets that file only when"),
    ],
)
def test_a_missing_piece_is_named_first(layout, piece, message, tmp_path, openxc7):
    (openxc7(layout) / piece).unlink()
    result, _ = build("--board arty_a7 --design fifo --toolchain openxc7", tmp_path)
    assert re.search(message, result.complaint(1)) and not list(tmp_path.glob("*.v"))


def test_an_option_that_the_router_lacks_is_named_first(tmp_path, openxc7):
    openxc7(lacks="seed")
    result, _ = build("--board arty_a7 --design fifo", tmp_path)
    assert "has no option --seed" in result.complaint(1) and not list(tmp_path.glob("*.v"))


@pytest.mark.parametrize(
    "scenario, message, fmax",
    [
        ({"fails": True}, "openXC7 failed: ERROR: Failed to route arc 0", None),
        ({"stalls": True}, "no longer converges.* 5,[78]\\d0 wires overused: try another", None),
        ({"mhz": 95.5}, "misses its clock of 100", 95.5),
        ({"hold": -0.06}, "3 hold violations", 124.3),
        ({"hold": 0}, "3 hold violations", 124.3),
        ({"ram_ns": 12.5}, "misses its clock of 100", 80),
    ],
)
def test_a_route_that_fails_gives_its_own_error(
    scenario, message, fmax, tmp_path, openxc7, no_synthesis
):
    openxc7(**scenario)
    result, report = build("--board arty_a7 --design fifo", tmp_path)
    assert re.search(message, result.complaint(1))
    assert (report["fmax_mhz"], report["bitstream"]) == (fmax, None)


def test_a_hold_violation_whose_path_has_slack_is_none(tmp_path, openxc7, no_synthesis):
    openxc7(hold=0.59)
    assert build("--board arty_a7 --design fifo", tmp_path)[1]["bitstream"]


def test_the_paths_from_a_block_ram_count(tmp_path, openxc7, no_synthesis):
    openxc7(ram_ns=8.62)
    _, report = build("--board arty_a7 --design fifo", tmp_path)
    assert (report["fmax_mhz"], report["bitstream"]) == (116.01, "top.bit")
    assert report["critical_path"] == [["ram", 0.3], ["end", 8.62]]

    openxc7(ram_ns=10.5)
    subprocess.run(["sh", "openxc7.sh", "route"], check=True, capture_output=True)
    alone = subprocess.run(["sh", "openxc7.sh", "pack"], capture_output=True, text=True)
    assert alone.returncode == 1 and "misses 100 MHz" in alone.stderr


def test_a_crowded_part_is_told_before_routing(tmp_path, openxc7, no_synthesis):
    openxc7(error="given up")
    result, _ = build("--board arty_a7 --variant 35T --design fifo", tmp_path)
    assert re.search("warning: fifo takes 91% of the LUTs of the 35T.*kem-compact", result.err)

    (tmp_path / "arguments.json").unlink()
    no_synthesis["lut"] = 30000
    result, _ = build("--board arty_a7 --variant 35T --design fifo", tmp_path)
    assert "needs 30000 lut where the part has 20800" in result.complaint(1)
    assert not (tmp_path / "arguments.json").exists()


def test_a_build_can_insist_on_a_bitstream(tmp_path, install, no_synthesis):
    result, report = build("--board arty_a7 --design fifo --require-bitstream", tmp_path)
    assert "no bitstream" in result.complaint(1) and "openXC7/distribution" in report["error"]
    result, _ = build("--board arty_a7 --design fifo --toolchain vivado", tmp_path)
    assert "vivado" in result.complaint(1)
    result = kyberhdl("build --board arty_a7 --program --output-dir", tmp_path)
    assert "neither openFPGALoader nor xc3sprog" in result.complaint(1)


def test_vivado_comes_first(tmp_path, vivado, openxc7, no_synthesis):
    openxc7()
    folder = tmp_path / "a [b] $c"
    result, report = build("--board arty_a7 --design fifo", folder)
    assert (report["toolchain"], report["fmax_mhz"]) == ("vivado", 125)
    assert report["bitstream"] == "top.bit" and "Running route_design" in result.err
    calls = (folder / "calls.txt").read_text()
    assert "-part xc7a100tcsg324-1 " in calls and "CONFIG_VOLTAGE 3.3" in calls
    assert "-no_lc" not in calls and "LUTNM" not in calls
    _, report = build("--board arty_a7 --design fifo --toolchain openXC7", folder)
    assert (report["toolchain"], report["fmax_mhz"]) == ("openxc7", 124.3)


@pytest.mark.parametrize(
    "slacks, message",
    [
        ("-2.500 0.050 4.500", "reaches 80 MHz"),
        ("2.000 -0.010 4.500", "hold check by 0.01 ns"),
        ("2.000 0.050 -0.200", "pulse width check by 0.2 ns"),
        ("NA NA 4.500", "Timing is not met"),
    ],
)
def test_vivado_must_meet_every_check(slacks, message, tmp_path, vivado, no_synthesis):
    vivado(slacks)
    result, report = build("--board arty_a7 --design fifo", tmp_path)
    assert message in result.complaint(1) and report["bitstream"] is None
    assert "write_bitstream" not in (tmp_path / "calls.txt").read_text()


def test_vivado_keeps_shares_out_of_one_lut(tmp_path, vivado, monkeypatch):
    monkeypatch.setattr(bitstream, "synthesise", lambda *args, **_: Area({"lut": 0}, {}, {}))
    build("--board arty_a7 --design tests.support.builds:Kept", tmp_path)
    assert re.search(r'(?i)dont_touch = "true"', (tmp_path / "top.v").read_text())
    calls = (tmp_path / "calls.txt").read_text()
    assert re.search("(?s)synth_design -top top -no_lc.*LUTNM DISABLED.*place_design", calls)


def test_any_7_series_platform_gets_both_projects(tmp_path, install, no_synthesis):
    """This one's oscillator is a differential pair at 200 MHz."""
    _, report = build("--board amaranth_boards.genesys2:Genesys2Platform --design fifo", tmp_path)
    assert (report["variant"], report["clock_mhz"]) == ("xc7k325t", 100)
    assert "-part xc7k325tffg900-2 " in (script := (tmp_path / "top.tcl").read_text())
    assert "INTERNAL_VREF 0.675" not in script  # the Arty's
    assert "family=kintex7" in (tmp_path / "openxc7.sh").read_text()
    assert "-period 5.0 [get_ports {clk_0__p}]" in (tmp_path / "top.xdc").read_text()
    assert "IBUFDS" in (top := (tmp_path / "openxc7.v").read_text()) and "PLLE2" not in top


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout, flags", [("tarball", ""), ("apio 1.6", ""), ("tarball", "--variant 35T")]
)
def test_the_default_core_reaches_the_router_whole(layout, flags, tmp_path, openxc7):
    openxc7(layout)
    result, report = build(f"--board arty_a7 {flags}", tmp_path)
    assert (result.status, report["design"]) == (0, "kem-fast")
    assert ("warning" in result.err) == ("35T" in flags)  # which it all but fills
    assert cells(tmp_path).keys() <= SAFE
    used = count(cells(tmp_path), "xc7")
    assert used["ff"] > 12_000 and all(used[name] <= report["capacity"][name] for name in used)
    constraints = (tmp_path / "top.xdc").read_text()
    assert "LOC A9 [get_ports {uart_0__rx" in constraints
    assert "LOC D10 [get_ports {uart_0__tx" in constraints


@pytest.mark.slow
def test_the_default_core_passes_its_test_from_the_pins(tmp_path, install, monkeypatch):
    if not VERILATOR:
        pytest.skip("Verilator is not installed")
    monkeypatch.setattr(bitstream, "synthesise", lambda *args, **_: Area({"lut": 0}, {}, {}))
    assert build("--board arty_a7", tmp_path)[0].status == 0
    (tmp_path / "bench.v").write_text(
        BENCH.replace("UART", ", .uart_0__rx__io(1'b1), .uart_0__tx__io()")
    )
    flags = ["--binary", "-Wno-fatal", "--top-module", "bench", "-MAKEFLAGS", "OPT_FAST=-O0"]
    command = [VERILATOR, *flags, "bench.v", "openxc7.v"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": PATH}, check=True)
    printed = subprocess.check_output([tmp_path / "obj_dir" / "Vbench"], text=True)
    assert printed.split()[1:3] == ["1", "0"]
