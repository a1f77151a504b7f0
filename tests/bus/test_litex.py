"""A core in a LiteX SoC."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from litex.build.generic_platform import Pins
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.soc.integration.builder import Builder
from litex.soc.integration.soc_core import SoCCore

from kyberhdl.keccak import Sponge
from kyberhdl.litex import add_kem

from ..support.missing import require
from ..support.registers import WithMask

EXAMPLE = Path(__file__).parents[2] / "examples" / "litex_soc" / "run.py"


def new_soc():
    """It has no processor, whose Verilog would be one more package to install."""
    platform = SimPlatform("SIM", [("sys_clk", 0, Pins(1))])
    soc = SoCCore(platform, 1_000_000, cpu_type=None, with_uart=False, with_timer=False)
    soc.crg = CRG(platform.request("sys_clk"))
    soc.irq.enable()
    return soc


def test_every_pin_is_wired_and_the_driver_is_among_the_headers(tmp_path):
    soc = new_soc()
    add_kem(soc, WithMask(), origin=0x3000_0000, dma=True, bus_errors=True)
    soc.mem_map = {**soc.mem_map, "vault": 0x3100_0000}
    vault = add_kem(soc, WithMask(), name="vault", secrets="sealed")
    assert (len(vault.random.data), len(vault.key.data), len(vault.core_reset)) == (32, 256, 1)
    assert len(soc.kem.i_mask.data) == len(vault.i_mask.data) == 32
    assert soc.bus.regions["kem_dma"].origin == 0x3000_0040
    assert soc.bus.regions["vault"].origin == 0x3100_0000
    assert {"kem_reader", "kem_writer"} <= set(soc.bus.masters)
    assert {"kem", "vault"} <= set(soc.irq.locs)

    builder = Builder(soc, output_dir=str(tmp_path), compile_software=False)
    soc.platform.output_dir = builder.output_dir
    soc.finalize()
    top = str(soc.platform.get_verilog(soc, name="top"))
    for name in ("kem", "vault"):
        path = tmp_path / "gateware" / f"kyberhdl_{name}.v"
        assert str(path) in [source[0] for source in soc.platform.sources]
        pins = re.findall(r"^// (?:in|out)put +(?:\[.*?\])? *(\w+)", path.read_text("utf-8"), re.M)
        instance = re.search(rf"^kyberhdl_{name} \w+\((.*?)^\);", top, re.M | re.S)[1]
        assert len(pins) > 10 and set(re.findall(r"^\t\.(\w+)", instance, re.M)) == set(pins)

    include = tmp_path / "software" / "include"
    assert "kem_dma_init" in (include / "kem" / "kyberhdl_litex.h").read_text("utf-8")
    assert "VAULT_BASE" in (include / "vault" / "kyberhdl_litex.h").read_text("utf-8")
    assert (include / "kem" / "kyberhdl_dma.c").exists()
    assert not (include / "vault" / "kyberhdl_dma.c").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "My core"}, "name must be"),
        ({"name": "bus"}, "already has"),
        ({"origin": 0x3000_0004}, "multiple of 64"),
        ({"dma": True, "secrets": "sealed"}, "with dma, secrets must be 'bus'"),
        ({"secrets": "hidden"}, "secrets must be one of"),
        ({"core": Sponge(), "dma": True}, "needs a KEM core, not a Sponge"),
    ],
)
def test_wrong_options_leave_the_soc_as_it_was(options, message):
    soc = new_soc()
    with pytest.raises(ValueError, match=message):
        add_kem(soc, **options)
    assert not hasattr(soc, "kem") and "kem" not in soc.bus.regions


@pytest.mark.slow
def test_the_cores_speed_reaches_a_vexriscv(tmp_path):
    require("riscv64-unknown-elf-gcc", "verilator")
    command = [sys.executable, EXAMPLE, "--json", "--output-dir", tmp_path]
    cycles = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    limits = {"registers": (5000, 7500, 4800), "dma": (2000, 2800, 2800)}
    assert list(cycles) == list(limits)
    for way, counts in cycles.items():
        assert list(counts) == ["keygen", "encaps", "decaps"]
        assert all(1000 < count <= most for count, most in zip(counts.values(), limits[way]))
