"""Every design synthesises, within its recorded area, and with the block RAMs that it should."""

import pytest

from kyberhdl.flow import area
from kyberhdl.flow.catalogue import DESIGNS
from kyberhdl.memory import RAM
from scripts.figures import Figures

from ..support.builds import larger
from ..support.program import kyberhdl

slow = pytest.mark.slow
QUICK = ("fifo", "modmul", "parse")
QUICK_FOR_XC7 = ("modmul",)  # each run first reads that family's large cell library
RECORDED = Figures().entries

# DSPs; then block RAMs on ECP5, and on iCE40 if the design fits the UP5K. The cores' are held by
# their recorded builds.
LATTICE = {
    "ntt-mdc-2": (7, 5),
    "ntt-mdc-2-lut": (0, 5),
    "ntt-mdc-4": (14, 0),
    "ntt-2x2": (4, 0, 8),
    "ntt-inplace": (2, 4, 10),
    "polymul-2": (2, 4, 16),
    "polymul-32": (32, 0),
    "poly-multiplier": (25, 15),
    "pointwise": (4, 0, 0),
    "poly-adder": (0, 0, 0),
    "keccak": (0, 0),
    "keccak-f1600": (0, 0),
    "cbd": (0, 0, 0),
    "sample-noise": (0, 0),
    "parse": (0, 0, 8),
    "sample-ntt": (0, 0),
    "compress": (0, 0, 0),
    "decompress": (0, 0, 0),
    "byte-encode": (0, 0, 0),
    "byte-decode": (0, 0, 0),
    "reduce-barrett": (0, 0, 0),
    "reduce-barrett13": (0, 0, 0),
    "reduce-k2red": (0, 0, 0),
    "reduce-montgomery": (0, 0, 0),
    "modmul": (1, 0, 0),
    "butterfly": (1, 0, 0),
    "gearbox": (0, 0, 0),
    "relane": (0, 0, 0),
    "skid-buffer": (0, 0, 0),
    "fifo": (0, 0, 2),
}


@pytest.mark.parametrize(
    ("name", "part"),
    [
        pytest.param(name, part, marks=[] if name in QUICK_FOR_XC7 else slow)
        for name in DESIGNS
        for part in dict.fromkeys(["xc7", *RECORDED.get(name, {})])
        if part.startswith("xc7")
    ],
)
def test_no_design_outgrows_its_recorded_area(name, part, tmp_path):
    entry = RECORDED.get(name, {}).get(part)
    assert entry, f"record it with `make figures ONLY='{name} {part}'`"
    words = entry["command"].removeprefix("kyberhdl ")
    found = kyberhdl(f"{words} --json --output-dir", tmp_path).json[name]["xc7"]
    assert larger(found, entry["figures"]) == {}
    # Fewer would mean that a multiplier or a memory has gone into LUTs, or gone altogether.
    assert (found["dsp"], found["bram"]) == (entry["figures"]["dsp"], entry["figures"]["bram"])


@pytest.mark.parametrize(
    ("name", "family", "dsps", "rams"),
    [
        pytest.param(name, family, dsps, rams, marks=[] if name in QUICK else slow)
        for name, (dsps, *counts) in LATTICE.items()
        for family, rams in zip(("ecp5", "ice40"), counts)
    ],
)
def test_dsps_and_block_rams(name, family, dsps, rams, tmp_path):
    found = area(DESIGNS[name].create(), family, tmp_path)
    assert (found["dsp"], found["ebr"]) == (dsps, rams)


@pytest.mark.parametrize(("depth", "rams"), [(512, 1), (2304, 9)])
def test_an_ecp5_reads_a_deep_memory_through_no_multiplexer(depth, rams, tmp_path):
    """Five blocks of 512 words would hold the deeper one, behind a multiplexer of 36 bits."""
    found = area(RAM(36, depth=depth, wipe=False), "ecp5", tmp_path)
    assert found["ebr"] == rams and found["lut4"] < 36


def test_gowins_cells_are_counted(tmp_path):
    result = kyberhdl(
        "bench modmul fifo --set memory=block --synth gowin --json --output-dir", tmp_path
    ).json
    modmul, fifo = result["modmul"]["gowin"], result["fifo"]["gowin"]
    assert (modmul["dsp"], modmul["bsram"], fifo["dsp"]) == (1, 0, 0)
    assert modmul["lut4"] > 20 and modmul["ff"] > 50 and fifo["bsram"] >= 1


def test_lut_ram_becomes_block_ram_where_there_is_none(tmp_path):
    design = DESIGNS["fifo"].with_options(width=16, depth=64, memory="lut")
    assert area(design.create(), "ice40", tmp_path)["ebr"] == 1


@pytest.mark.parametrize(("memory", "rams"), [("block", 0.5), pytest.param("lut", 0, marks=slow)])
def test_a_fifo_goes_where_it_is_told(memory, rams, tmp_path):
    design = DESIGNS["fifo"].with_options(width=16, depth=64, memory=memory)
    assert area(design.create(), "xc7", tmp_path)["bram"] == rams


@slow
@pytest.mark.parametrize("name", [name for name in DESIGNS if "route" in RECORDED.get(name, {})])
def test_a_block_keeps_its_recorded_clock(name, tmp_path):
    found = kyberhdl(f"bench {name} --route --json --output-dir", tmp_path).json[name]["ecp5"]
    # Any change to the netlist gives another placement, which moves Fmax by up to a tenth.
    assert found["fmax_mhz"] >= 0.9 * RECORDED[name]["route"]["figures"]["fmax_mhz"]
