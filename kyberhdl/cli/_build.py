"""``kyberhdl build``: a bitstream for a board."""

import argparse
import shlex
from dataclasses import asdict
from pathlib import Path

from ..flow._timing import spell_path, spell_paths
from ..flow.boards import _openxc7, _vivado
from ..flow.boards._bitstream import build
from ..flow.boards._programming import find_programmer, program
from ..flow.boards._project import Report
from ..flow.boards._table import BOARDS
from ..flow.boards._target import find_target
from ..flow.boards._xilinx import HOW_TO_INSTALL, TOOLCHAINS
from ..flow.catalogue._design import folder_name
from ._options import DESIGN_HELP, add_list, add_settings, choose_design, list_catalogue
from ._output import add_json, complain, print_json, print_table, progress


def configure(parser: argparse.ArgumentParser) -> None:
    variants = "; ".join(f"{name}: {', '.join(board.parts)}" for name, board in BOARDS.items())
    parser.add_argument(
        "--board", help=f"{', '.join(BOARDS)}, or MODULE:CLASS for any Amaranth platform"
    )
    parser.add_argument("--variant", help=f"the chip, by default the first ({variants})")
    parser.add_argument(
        "--design",
        metavar="NAME",
        help=f"{DESIGN_HELP} (by default kem-fast, kem-compact or kem-tiny, as fits the part)",
    )
    add_settings(parser)
    add_list(parser)
    parser.add_argument(
        "--clock",
        type=float,
        metavar="MHZ",
        help="by default the highest that the core has met here",
    )
    parser.add_argument(
        "--toolchain",
        choices=TOOLCHAINS,
        type=str.lower,
        help="for a 7-series part; by default the first that is installed",
    )
    parser.add_argument(
        "--seed", type=int, help="of nextpnr's placer (default 1, or that of a core's own clock)"
    )
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="by default build/BOARD-DESIGN"
    )
    parser.add_argument("--program", action="store_true", help="load the bitstream into the board")
    parser.add_argument(
        "--require-bitstream", action="store_true", help="fail if no installed tool can make one"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.list:
        return list_catalogue(args)
    if args.board is None:
        raise ValueError(f"--board is needed: one of {', '.join(BOARDS)}, or MODULE:CLASS")
    target = find_target(args.board, args.variant)
    design = choose_design(args.design, args, target.design)
    folder = args.output_dir or Path("build", f"{target.folder_name}-{folder_name(design)}")
    if args.program:
        find_programmer(target)  # better now than after half an hour

    with progress(logged=True) as step:
        report = build(
            design,
            target,
            folder,
            clock_mhz=args.clock,
            seed=args.seed,
            progress=step,
            toolchain=args.toolchain,
        )
    if not report.error and not report.bitstream and (args.require_bitstream or args.program):
        report.error = f"no bitstream was made, since no toolchain is installed: {HOW_TO_INSTALL}"
        report.write(folder)
    if not args.json:
        _print_report(report, folder, target.device.family)
    if args.program and not report.error:
        program(target, folder)
    if args.json:
        print_json(asdict(report))
    return complain(report.error, 1) if report.error else 0


def _print_report(report: Report, folder: Path, family: str) -> None:
    tool = f", with {report.toolchain}" if report.toolchain else ""
    print(f"{report.design} on {report.board} {report.variant} at {report.clock_mhz:g} MHz{tool}")
    if not report.resources:
        return
    rows = [
        (name, used, report.capacity[name], f"{used / report.capacity[name]:.0%}")
        for name, used in report.resources.items()
        if report.capacity[name]
    ]
    print_table(("", "used", "of", ""), rows)
    if report.fmax_mhz:
        print(f"Fmax: {report.fmax_mhz:g} MHz")
    if report.critical_path:
        print(f"Critical path: {spell_path(report.critical_path)}")
    if report.slow_paths:
        print(spell_paths(report.slow_paths))
    for note in report.notes:
        print(f"Note: {note.rstrip('.')}.")
    print(f"Report: {folder / 'report.json'}")
    if report.bitstream:
        print(f"Bitstream: {folder / report.bitstream}")
    elif family == "xc7" and report.toolchain is None:
        print(f"No bitstream was made, since no toolchain is installed: {HOW_TO_INSTALL}.")
        print("Then build again, or run one of these:")
        for tool, command in ("Vivado", _vivado.COMMAND), ("openXC7", _openxc7.COMMAND):
            print(f"  cd {shlex.quote(str(folder))} && {shlex.join(command)}  # {tool}")
