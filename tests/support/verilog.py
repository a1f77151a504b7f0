"""Exports, and the tools that read them."""

import json
import re
import subprocess

from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from .missing import require
from .program import kyberhdl


def tool(name, *args, **options):
    """What the program prints, on either channel. It must succeed."""
    require(name)
    command = [name, *map(str, args)]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout


def generate(words, path):
    outcome = kyberhdl(f"generate {words} -o", path)
    assert (outcome.status, outcome.out) == (0, ""), outcome.err
    return path


def lint(*paths):
    """Both tools are silent, with all their warnings on."""
    several = ["-Wno-MULTITOP"] * (len(paths) > 1)
    assert tool("verilator", "--lint-only", "-Wall", *several, *paths).count("%") == 0
    assert tool("iverilog", "-g2005", "-Wall", "-t", "null", *paths) == ""


def simulate(words, bench, script, folder):
    """Run one of ``cocotb_benches`` on an export."""
    tool("iverilog", "-V")
    source = generate(f"{words} --name dut", folder / "dut.v")
    (folder / "script.json").write_text(json.dumps(script, default=bytes.hex))
    runner = get_runner("icarus")
    runner.build(sources=[source], hdl_toplevel="dut", build_dir=folder, timescale=("1ns", "1ns"))
    results = runner.test(
        "tests.support.cocotb_benches",
        "dut",
        testcase=bench,
        extra_env={"KYBERHDL_SCRIPT": str(folder / "script.json")},
    )
    assert get_results(results) == (1, 0)
    lint(source)


def memories(path):
    """The header's list, by place. It must be all that an export for an ASIC has of state."""
    text = path.read_text("utf-8")
    name = re.match(r"// Module (\S+),", text)[1]
    listed = re.findall(r"^// memory +(\d+ x \d+) +(\S+)(.*)", text, re.MULTILINE)
    logic = text.partition(f"\nmodule {name}_ram ")[0]
    assert len(re.findall(rf"^  {name}_ram +#\(", logic, re.MULTILINE)) == len(listed)
    assert not re.search(r"^ *reg .*\[\d+:\d+\];", logic, re.MULTILINE)
    assert not re.search(r"\binitial\b|^ *reg .*=|\(\* init\b", text, re.MULTILINE)
    return {place: size + others for size, place, others in listed}
