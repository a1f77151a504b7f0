"""``build --board MODULE:CLASS``: every platform of ``amaranth-boards``, and users' own."""

import inspect
import re
import sys
from importlib import import_module
from pkgutil import iter_modules
from textwrap import dedent

import amaranth_boards
import pytest
from amaranth.build import Platform

from kyberhdl import _tools as tools
from kyberhdl.flow._netlist import read_top
from kyberhdl.flow._synthesis import Area
from kyberhdl.flow.boards import BOARDS, _bitstream, _xilinx
from kyberhdl.flow.boards._target import find_target

from ..support.builds import build
from ..support.program import kyberhdl

ULX3S_MHZ = BOARDS["ulx3s"].parts["85F"].met["kem-fast"].mhz
COUNTER = "tests.support.builds:Counter"
MINE = """
    from amaranth.build import Attrs, Clock, DiffPairs, Pins, PinsN, Resource, Subsignal
    from amaranth.vendor import GowinPlatform, LatticePlatform, SiliconBluePlatform, XilinxPlatform

    class Mine(SiliconBluePlatform):
        device, package = "iCE40HX8K", "CT256"
        default_clk, default_rst = "clk", "rst"
        connectors = []
        resources = [
            Resource("clk", 0, Pins("J3", dir="i"), Clock(50e6)),
            Resource("rst", 0, PinsN("B1", dir="i")),
            Resource("led", 0, Pins("B5", dir="o")),
            Resource("led", 1, PinsN("B4", dir="o")),
        ]
"""


def platforms():
    for module in iter_modules(amaranth_boards.__path__):
        found = import_module(f"amaranth_boards.{module.name}") if not module.ispkg else object
        for name, each in vars(found).items():
            is_own = inspect.isclass(each) and each.__module__ == found.__name__
            if is_own and issubclass(each, Platform) and not name.startswith("_"):
                yield f"{found.__name__}:{name}", str(getattr(each, "device", ""))


PLATFORMS = dict(platforms())
LATTICE = [name for name, device in PLATFORMS.items() if device.startswith(("LFE5", "iCE"))]
# Its LEDs are multiplexed, and its serial port is over USB.
REFUSED = {"amaranth_boards.butterstick:ButterStickPlatform": "no resource called led, rgb_led"}


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Gives a function that writes ``mine.py``, with a subclass ``Board`` that has these lines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(lines="pass"):
        (tmp_path / "mine.py").write_text(f"{dedent(MINE)}\nclass Board(Mine):\n    {lines}\n")

    yield write
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("board", LATTICE)
def test_every_lattice_platform_gets_a_netlist_and_constraints(board, tmp_path, only_elaboration):
    result = kyberhdl(f"build --board {board} --design {COUNTER} --output-dir", tmp_path)
    if board in REFUSED:
        assert REFUSED[board] in result.complaint()
        return
    assert "stopped before synthesis" in result.complaint(1)
    top = (tmp_path / "top.il").read_text().partition("\nend\n")[0]
    ports = re.findall(r"wire .*(?:input|output|inout) \d+ +\\(\S+)", top)
    [constraints] = tmp_path.glob("top.[lp][pc]f")
    placed = re.findall(r'(?:COMP|set_io) "?(\w+)', constraints.read_text())
    assert ports and sorted(ports) == sorted(placed)


def test_every_other_platform_is_known_or_refused_in_one_line():
    families = set()
    for board in PLATFORMS.keys() - {*LATTICE}:
        try:
            families.add(find_target(board).device.family)
        except ValueError as error:
            assert re.search("another family|has no clock|part name is invalid", str(error))
    assert families == {"xc7", "gowin"}


@pytest.mark.parametrize(
    "board, mhz, design, note",
    [
        ("orangecrab_r0_2:OrangeCrabR0_2Platform", 48, "kem-compact", "no resource `uart`"),
        ("colorlight_5a75b_r7_0:Colorlight_5A75B_R70Platform", 25, "kem-compact", "no free LED"),
        ("upduino_v1:UpduinoV1Platform", 24, "kem-tiny", "no resource `uart`"),
        ("icesugar_nano:ICESugarNanoPlatform", 12, "kem-tiny", "one free LED"),
        ("tang_nano:TangNanoPlatform", 24, "kem-tiny", "internal oscillator"),
        ("ulx3s:ULX3S_85F_Platform", ULX3S_MHZ, "kem-fast", None),
    ],
)
def test_the_defaults_come_from_the_platform(board, mhz, design, note, tmp_path, monkeypatch):
    monkeypatch.setattr(_bitstream, "build_with_nextpnr", lambda *args, **_: None)
    _, report = build(f"--board amaranth_boards.{board}", tmp_path)
    assert (report["design"], report["clock_mhz"]) == (design, mhz)
    assert any(note in each for each in report["notes"]) if note else not report["notes"]


def test_a_platform_of_ones_own_gets_a_bitstream(mine, tmp_path):
    """Its part has no DSP, and its oscillator is too fast for a core."""
    mine()
    result = kyberhdl("build --board mine:Board --design modmul --json")
    report, folder = result.json, tmp_path / "build" / "Board-modmul"
    assert (report["variant"], report["clock_mhz"], report["notes"]) == ("iCE40HX8K", 25, [])
    assert report["resources"]["dsp"] == 0 and report["fmax_mhz"] > 25
    assert (folder / report["bitstream"]).stat().st_size > 100_000


@pytest.mark.parametrize(
    "lines, flags, message",
    [
        ("default_clk = None", "", "mine:Board: the platform has no clock"),
        ("default_clk = 'rst'", "", "'rst' has no rate"),
        ("default_clk = 'clock'", "", "clock#0 does not exist"),
        ("default_rst = 'button'", "", "button#0 does not exist"),
        ("device = 'iCE40UL1K'", "", "an iCE40 must be one of"),
        ("resources = Mine.resources[:2]", "", "no pin can show a result"),
        ("def __init__(self): 1 / 0", "", "mine.py:17: ZeroDivisionError"),
        ("package = 'VQ100'", "--clock 30", "no PLL can be used"),
        ("pass", "--clock nan", "must be the oscillator's 50 MHz"),
        ("pass", "--variant 8K", "takes no --variant"),
        ("pass\nBoard = Mine()", "", "a subclass of an Amaranth platform"),
        ("pass\nBoard = XilinxPlatform", "", "does not say its connectors, device"),
    ],
)
def test_a_platform_is_refused_in_one_line(lines, flags, message, mine, only_elaboration):
    mine(lines)
    assert message in kyberhdl(f"build --board mine:Board --design fifo {flags}").complaint()


def test_a_package_that_nextpnr_lacks_is_found_before_synthesis(mine, tmp_path):
    mine("package = 'BG999'")
    result, _ = build("--board mine:Board --design fifo", tmp_path)
    assert "Unsupported package 'bg999'" in result.complaint(1)
    assert not list(tmp_path.glob("*yosys*"))


@pytest.mark.parametrize(
    "change",
    [
        "package = 'csg324; exec touch x'",
        "speed = '1 [exit]'",
        "resources = [*Mine.resources[:2], Resource('led', 0, Pins('[exit]', dir='o'))]",
        "resources = [*Mine.resources[:2], Resource('led', 0, Pins('A1'), Attrs(DRIVE='$x'))]",
    ],
)
def test_a_platforms_words_never_become_code(change, mine, tmp_path, install, monkeypatch):
    monkeypatch.setattr(_bitstream, "synthesise", lambda *args, **_: Area({"lut": 0}, {}, {}))
    monkeypatch.setattr(_xilinx, "write_verilog", lambda rtlil, comments: "")
    part = "device, package, speed = 'xc7a35t', 'csg324', '1'"
    usual = "default_clk, connectors, resources = 'clk', [], Mine.resources"
    mine(f"pass\nclass Board(XilinxPlatform):\n    {part}\n    {usual}\n    {change}")
    result = kyberhdl("build --board mine:Board --design fifo --output-dir out")
    assert result.status == 2 and "must be made of letters" in result.complaint()
    for file in (tmp_path / "out").iterdir():
        assert not re.search(r"\[exit|touch x|\$x", file.read_text())


def test_the_ecp5s_reset_does_not_stop_its_own_clock(mine, tmp_path, only_elaboration):
    """The global reset holds the divider, so its release must be clocked by the oscillator."""
    mine(
        "pass\nclass Board(LatticePlatform):\n"
        "    device, package, speed, connectors = 'LFE5U-25F', 'BG256', '6', []\n"
        "    default_clk = 'clk'\n"
        "    pair = Resource('clk', 0, DiffPairs('A1', 'A2', dir='i'), Clock(200e6))\n"
        "    resources = [pair, *Mine.resources[2:]]"
    )
    assert build("--board mine:Board --design fifo", tmp_path)[1]["clock_mhz"] == 100
    tools.yosys(["read_rtlil top.il", "proc", "flatten", "opt", "write_json top.json"], tmp_path)
    cells = read_top(tmp_path / "top.json")["cells"].values()

    def nets(kind, port):
        return {cell["connections"][port][0] for cell in cells if cell["type"] == kind}

    assert nets("SGSR", "CLK") == nets("FD1S3AX", "CK") == nets("IB", "O") != set()


@pytest.mark.slow
def test_the_platforms_own_steps_are_run(tmp_path, install, monkeypatch):
    board = "amaranth_boards.orangecrab_r0_2:OrangeCrabR0_2Platform"
    monkeypatch.setenv("DFU_UTIL", "absent-dfu-util")
    install("dfu-suffix", 'echo "$*" > suffixed')
    result, report = build(f"--board {board} --design skid-buffer --program", tmp_path)
    assert "absent-dfu-util" in result.complaint(1) and report["bitstream"] == "top.bit"
    assert (tmp_path / "suffixed").read_text() == "-v 1209 -p 5af0 -a top.bit\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "board, flags",
    [
        *((board, "") for board in LATTICE if board not in REFUSED),
        ("amaranth_boards.icestick:ICEStickPlatform", "--clock 30"),
        ("amaranth_boards.fomu_pvt:FomuPVTPlatform", "--clock 30"),
        ("amaranth_boards.blackice_ii:BlackIceIIPlatform", "--clock 30"),
        ("amaranth_boards.supercon19badge:Supercon19BadgePlatform", "--clock 4"),
        ("amaranth_boards.tang_nano:TangNanoPlatform", ""),
        ("amaranth_boards.tang_primer_20k:TangPrimer20kPlatform", "--clock 54"),
        ("tang_nano_9k", "--clock 54"),
    ],
)
def test_a_small_block_gets_a_bitstream(board, flags, tmp_path):
    result, report = build(f"--board {board} --design skid-buffer {flags}", tmp_path)
    assert result.status == 0 and report["fmax_mhz"] >= report["clock_mhz"]
    assert (tmp_path / report["bitstream"]).stat().st_size > 10_000
