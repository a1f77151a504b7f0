"""Bitstreams for ECP5, iCE40 and Gowin, with Yosys, nextpnr and the open packers.

The router's and the packer's options are those of the platform's own build script, which knows
the part's name to each tool and what the board's loader needs.
"""

import json
import re
import shlex
from collections.abc import Sequence
from typing import Any

from ... import _tools as tools
from .._routing import ROUTERS, check_router, route, with_defaults
from .._synthesis import synthesise
from ._project import Project
from ._top import Chip

BITSTREAMS = {"ecp5": "top.bit", "ice40": "top.bin", "gowin": "top.fs"}


def build_with_nextpnr(project: Project, chip: Chip, *, dsps: bool) -> None:
    """Synthesise, place, route and pack, and stop at the first limit that is broken."""
    device, folder, report = project.target.device, project.folder, project.report
    family = device.family
    tools.find(ROUTERS[family])
    files = project.prepare(chip)
    options, packer, last_steps = _commands(project, files["build_top.json"])
    aims: Any = {"mhz": report.clock_mhz, "seed": project.seed}
    tools.find(packer[0])
    check_router(family, with_defaults(family, options, **aims), folder)

    project.progress("Synthesising: with Yosys")
    command = device.synthesis(dsps=dsps)
    netlist = synthesise(files["top.il"], family, folder, name="top", command=command)
    report.resources = netlist.resources
    report.check_fit(report.resources, report.capacity)

    try:
        timing = route(family, options, folder, name="top", progress=project.progress, **aims)
    except tools.ToolError:
        _check_packing(project)
        raise
    report.check_timing(timing)

    project.progress(f"Writing the bitstream: with {packer[0]}")
    tools.run(packer[0], packer[1:], folder)
    for tool, *arguments in last_steps:
        if tools.is_installed(tool):
            tools.run(tool, arguments, folder)
        else:
            report.notes.append(
                f"{tool} is not installed, so the platform's last step was left out. The board's "
                f"loader may need it: {shlex.join([tool, *arguments])}"
            )
    report.bitstream = BITSTREAMS[family]


def _commands(project: Project, script: str) -> tuple[list[str], list[str], list[list[str]]]:
    """nextpnr's options but for its netlist and log, the packer's command, and any after that."""
    commands = json.loads(script)["commands"]
    first = next(n for n, command in enumerate(commands) if command[0].startswith("nextpnr"))
    (_, *options), packer, *last_steps = commands[first:]
    options = [word for word in _without(options, "--json", "--log") if word != "--quiet"]
    if project.target.device.family == "gowin":
        # Amaranth writes for nextpnr-gowin, which himbaechel has replaced.
        die = project.target.device.name
        options = [*_without(options, "--family", "--cst"), "--vopt", f"family={die}"]
        options += ["--vopt", "cst=top.cst"]
        packer = [*_without(packer, "-d"), "-d", die]
    return options, packer, last_steps


def _without(words: Sequence[str], *options: str) -> list[str]:
    """``words`` with neither those ``options`` nor the value of each."""
    return [word for before, word in zip(["", *words], words) if not {before, word} & {*options}]


def _check_packing(project: Project) -> None:
    """LUTs and flip-flops that each fit may still not pair up into the part's logic cells."""
    text = tools.read(project.folder / "top-nextpnr.log")
    rows = re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", text)
    project.report.check_fit(
        {cell: int(used) for cell, used, _ in rows}, {cell: int(has) for cell, _, has in rows}
    )
