"""``kyberhdl build`` for the listed boards that nextpnr routes. Scripts stand in for loaders."""

import json
import re

import pytest

from kyberhdl import _tools as tools
from kyberhdl.flow.boards import BOARDS, _bitstream
from kyberhdl.flow.boards._programming import program
from kyberhdl.flow.boards._rates import plan_clock
from kyberhdl.flow.boards._table import Met
from kyberhdl.flow.boards._target import find_target
from kyberhdl.flow.catalogue import DESIGNS
from scripts.figures import Figures

from ..support.builds import build, larger
from ..support.program import kyberhdl

VARIANTS = [(b.name, v) for b in BOARDS.values() if b.name != "arty_a7" for v in b.parts]
RECORDED = {
    f"{design} {part}": entry
    for design, parts in Figures().entries.items()
    for part, entry in parts.items()
    if part.startswith("board") and entry["figures"]["bitstream"]
}


@pytest.mark.parametrize(
    "board, oscillator, wanted, made, vco",
    [
        ("ulx3s", 25, 100, 100, range(400, 801)),
        ("ulx3s", 25, 103, 103.125, range(400, 801)),
        ("ulx3s", 100, 60, 60, range(400, 801)),
        ("icebreaker", 12, 25, 25.125, range(533, 1067)),
        ("icebreaker", 48, 50, 50, range(533, 1067)),
        ("arty_a7", 100, 150, 150, range(800, 1601)),
        ("tang_nano_9k", 27, 54, 54, range(400, 801)),
        ("tang_nano_9k", 27, 50, 50.14, range(400, 801)),
    ],
)
def test_the_nearest_clock_is_chosen(board, oscillator, wanted, made, vco):
    clock = plan_clock(find_target(board).device, oscillator, wanted)
    assert clock.mhz == pytest.approx(made, abs=0.01) and round(clock.mhz * clock.divider) in vco


@pytest.mark.parametrize("wanted, divider", [(100, 1), (50, 2), (33.3, 3), (25, 4), (1, 100)])
def test_a_divided_clock_takes_no_pll(wanted, divider):
    device = find_target("arty_a7").device
    clock = plan_clock(device, 100, wanted, divided=True)
    assert (clock.multiplier, clock.divider) == (1, divider)
    assert plan_clock(device, 100, 60, divided=True).multiplier > 1


def test_the_table_agrees_with_each_platform():
    for board in BOARDS.values():
        for variant, part in board.parts.items():
            device = find_target(board.name, variant).device
            assert (device.family, device.name) == (board.family, part.device)
    designs = [find_target("ulx3s", variant).design for variant in ("45F", "25F", "12F")]
    assert designs == ["kem-fast", "kem-compact", "kem-tiny"]


def test_a_cores_default_clock_is_the_one_that_is_recorded_as_met():
    met = {}
    for name, entry in RECORDED.items():
        design, built = DESIGNS[name.split()[0]], entry["figures"]
        target = find_target(built["board"], built["variant"])
        mhz, _ = target.met(design) or (target.default_mhz(), 1)
        assert built["fmax_mhz"] >= built["clock_mhz"] == pytest.approx(mhz, abs=0.01), name
        met[design.name, target.part.platform] = mhz
    for part in (part for board in BOARDS.values() for part in board.parts.values()):
        assert all(met[design, part.platform] == mhz for design, (mhz, _) in part.met.items())


@pytest.mark.parametrize(
    ("words", "mhz"),
    [("", 24), ("--set key_slots=1", 24), ("--set key_slots=2", 12), ("--clock 18", 18)],
)
def test_only_the_recorded_core_gets_the_recorded_clock(words, mhz, tmp_path, monkeypatch):
    monkeypatch.setattr(_bitstream, "build_with_nextpnr", lambda *args, **_: None)
    assert build(f"--board icebreaker {words}", tmp_path)[1]["clock_mhz"] == mhz


@pytest.mark.parametrize(
    ("words", "seed"), [("", 7), ("--seed 3", 3), ("--clock 18", 1), ("--set key_slots=2", 1)]
)
def test_the_recorded_seed_goes_with_the_recorded_clock(words, seed, tmp_path, monkeypatch):
    seeds = []
    monkeypatch.setitem(BOARDS["icebreaker"].parts["UP5K"].met, "kem-tiny", Met(24, seed=7))
    monkeypatch.setattr(_bitstream, "build_with_nextpnr", lambda p, *_, **__: seeds.append(p.seed))
    build(f"--board icebreaker {words}", tmp_path)
    assert seeds == [seed]


def test_ice40_from_the_source_to_the_board(tmp_path, install):
    install("iceprog", f'cp "$1" "{tmp_path}/loaded"')
    folder = tmp_path / "a b"
    result, report = build("--board icebreaker --design modmul --program --json", folder)
    assert result.status == 0 and result.json == report
    assert report["resources"]["dsp"] == 1 and report["fmax_mhz"] > report["clock_mhz"] == 12
    assert re.search("Packing: .*\n.*Placing: .*\n(?s:.*)Routing: ", result.err)
    # The figures are read from nextpnr's log, and must be those of its own report.
    routed = json.loads((folder / "top-report.json").read_text())
    [rates] = routed["fmax"].values()
    [path] = [each["path"] for each in routed["critical_paths"] if each["from"] == each["to"]]
    assert report["fmax_mhz"] == pytest.approx(rates["achieved"], abs=0.01)
    assert report["critical_path"][-1][1] == pytest.approx(sum(s["delay"] for s in path), abs=0.01)
    # The slow paths are worked out from its delays alone, and the first must be as slow.
    times = [each[-1][1] for each in report["slow_paths"]]
    assert times[0] == pytest.approx(1000 / report["fmax_mhz"], abs=0.02)
    assert len(times) > 5 and times == sorted(times, reverse=True)
    assert (tmp_path / "loaded").read_bytes() == (folder / report["bitstream"]).read_bytes()

    result, report = build("--board icebreaker --design skid-buffer --clock 250", folder)
    assert "misses its clock" in result.complaint(1) and report["fmax_mhz"] < 250
    assert report["bitstream"] is None and not (folder / "top.bin").exists()


def test_a_design_too_large_is_refused_before_routing(tmp_path):
    result, report = build("--board icebreaker --design fifo --set depth=8192", tmp_path)
    assert "ebr where the part has 30" in result.complaint(1)
    assert report["resources"]["ebr"] >= 64 and not list(tmp_path.glob("*nextpnr*"))


def test_a_missing_programmer_is_found_first(tmp_path, install):
    result = kyberhdl("build --board icebreaker --design modmul --program --output-dir", tmp_path)
    assert "iceprog" in result.complaint(1) and not list(tmp_path.glob("top*"))


# By the makers' constraint files: the oscillator, the LEDs for failed and passed, and the UART.
PINS = {
    "ulx3s": {"clk25": "G2", "led_0": "B2", "led_1": "C2", "rx": "M1", "tx": "L4"},
    "ecpix5": {"clk100": "K23", "_r_": "T23", "_g_": "R21", "rx": "R26", "tx": "R24"},
    "versa_ecp5": {"clk100": "P3", "led_0": "E16", "led_1": "D17", "rx": "C11", "tx": "A11"},
    "icebreaker": {"clk12": "35", "led_0": "11", "led_1": "37", "rx": "6", "tx": "9"},
    "tang_nano_9k": {"clk27": "52", "led_0": "10", "led_1": "11", "rx": "18", "tx": "17"},
}


@pytest.mark.parametrize("board, variant", VARIANTS)
def test_the_pins(board, variant, tmp_path, only_elaboration):
    build(f"--board {board} --variant {variant} --design tests.support.builds:Counter", tmp_path)
    [constraints] = [*tmp_path.glob("top.[lp][pc]f"), *tmp_path.glob("top.cst")]
    sites = re.findall(
        r'(?:COMP|set_io|IO_LOC) "?(\w+)"? (?:SITE ")?(\w+)', constraints.read_text()
    )
    for name, pin in PINS[board].items():
        assert next(site for port, site in sites if name in port) == pin


@pytest.mark.parametrize("board", ["ulx3s", "amaranth_boards.ulx3s:ULX3S_12F_Platform"])
def test_the_ulx3s_keeps_its_esp32_from_taking_over(board, tmp_path, only_elaboration):
    build(f"--board {board} --design fifo", tmp_path)
    ports = re.findall(r'COMP "(\w+)" SITE "(?:L2|F1)"', (tmp_path / "top.lpf").read_text())
    script = ["read_rtlil top.il", "proc", "flatten", "opt -purge", "tee -o cells dump t:OB*"]
    tools.yosys(script, tmp_path)
    buffers = (tmp_path / "cells").read_text().split("  cell ")
    assert len(ports) == 2
    for port in ports:
        [buffer] = [each for each in buffers if port in each]
        assert "connect \\I 1'1" in buffer and "connect \\T 1'0" in buffer


@pytest.mark.parametrize(
    "board, variant, tool, arguments",
    [
        ("arty_a7", "100T", "openFPGALoader", "-b arty_a7_100t top.bit"),
        ("arty_a7", "35T", "openFPGALoader", "-b arty_a7_35t top.bit"),
        ("arty_a7", "35T", "xc3sprog", "-c nexys4 "),
        ("ulx3s", "85F", "openFPGALoader", "-b ulx3s "),
        ("ecpix5", "85F", "openFPGALoader", "-b ecpix5 top.bit"),
        ("ecpix5", "45F-R03", "openFPGALoader", "-b ecpix5_r03 top.bit"),
        ("tang_nano_9k", "9C", "openFPGALoader", "-b tangnano9k "),
    ],
)
def test_the_programmer_is_told_the_board(board, variant, tool, arguments, tmp_path, install):
    (tmp_path / "top.bit").touch()
    (tmp_path / "top.fs").touch()
    target = find_target(board, variant)
    with pytest.raises(tools.ToolError, match=tool):
        program(target, tmp_path)
    install(tool, f'echo "$*" > "{tmp_path}/loaded"')
    program(target, tmp_path)
    assert (tmp_path / "loaded").read_text().startswith(arguments)
    install(tool, "exit 3")
    with pytest.raises(tools.ToolError, match=f"{tool} failed.*status 3"):
        program(target, tmp_path)


@pytest.mark.parametrize("variant, identity", [("45F", "0x01112043"), ("45f_5g", "0x81112043")])
def test_each_versa_is_known_to_openocd(variant, identity, tmp_path, only_elaboration):
    build(f"--board versa_ecp5 --variant {variant} --design fifo", tmp_path)
    assert identity in (tmp_path / "top-openocd.cfg").read_text()


def test_a_core_on_a_small_board_gets_the_small_test(tmp_path, only_elaboration):
    _, report = build("--board icebreaker --profile compact --set ops=keygen", tmp_path)
    assert report["design"] == "kem-compact"
    assert "module \\top.top.test.cmd" not in (text := (tmp_path / "top.il").read_text())
    assert "\\digest" in text and "module \\top.top.link" in text


@pytest.mark.slow
@pytest.mark.parametrize("board, variant", VARIANTS)
def test_every_board_gets_a_bitstream(board, variant, tmp_path):
    result, report = build(f"--board {board} --variant {variant} --design butterfly", tmp_path)
    assert result.status == 0 and report["fmax_mhz"] >= report["clock_mhz"]
    assert (tmp_path / report["bitstream"]).stat().st_size > 10_000


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_build_meets_its_clock_in_no_more_room(name, tmp_path):
    command, recorded = RECORDED[name]["command"], RECORDED[name]["figures"]
    result, report = build(command.removeprefix("kyberhdl build "), tmp_path)
    assert result.status == 0 and report["bitstream"]
    assert report["fmax_mhz"] >= report["clock_mhz"] == recorded["clock_mhz"]
    assert larger(report["resources"], recorded["resources"]) == {}
