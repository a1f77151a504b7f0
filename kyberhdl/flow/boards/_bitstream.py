"""Build a design for a board."""

from collections.abc import Callable
from pathlib import Path

from ... import _tools as tools
from ..._protocol import description_of
from ...bus.link._format import BAUD
from ...errors import check_option
from .._synthesis import synthesise
from ..catalogue import Design
from ..catalogue._own import has_answers
from . import _openxc7 as openxc7
from . import _vivado as vivado
from ._nextpnr import BITSTREAMS, build_with_nextpnr
from ._pins import request_pins
from ._project import BuildError, Project, Report
from ._rates import Clock, plan_clock
from ._target import Target
from ._top import MASK_NOTE, Chip, Top, baud_divisor
from ._xilinx import choose_toolchain, find_toolchain


def build(
    design: Design,
    target: Target,
    folder: Path,
    *,
    clock_mhz: float | None = None,
    seed: int | None = None,
    progress: Callable[[str], object] = lambda step: None,
    toolchain: str | None = None,
) -> Report:
    """Synthesise, place and route ``design`` with its self test, and write ``report.json``.

    With no ``clock_mhz``, a core gets the clock that it has met on this board, and that build's
    ``seed``.

    A wrong argument raises ``ValueError`` before anything is written. If the build itself fails,
    the report has an ``error`` and the folder no bitstream. ``toolchain`` is for a 7-series part:
    ``"vivado"`` or ``"openxc7"``, and by default the first of them that is installed.
    """
    met = target.met(design) if clock_mhz is None else None
    if met:
        clock_mhz = met.mhz
    if seed is None:
        seed = met.seed if met else 1
    check_option("seed", seed, range(2**31))
    device, is_xilinx = target.device, target.device.family == "xc7"
    if toolchain is not None and not is_xilinx:
        raise ValueError(
            f"only a 7-series part has a choice of toolchain, and {device.name} is none"
        )
    mhz = target.default_mhz() if clock_mhz is None else clock_mhz
    # A counter works on every part, where a PLL depends on the oscillator's pin.
    divided = clock_mhz is None and target.part.default_mhz is None and not is_xilinx
    clock = plan_clock(device, target.oscillator_mhz, mhz, divided=divided)

    # nextpnr does not time Gowin's DSPs, and Yosys calls their inference experimental.
    dsps = device.capacity["dsp"] > 0 and (device.family != "gowin" or _asks_for_dsps(design))
    design = design if dsps else _without_dsps(design)
    chip, notes = _chip(design, target, clock)
    report = Report(
        design.name,
        design.shown(),
        target.board.name,
        target.variant,
        round(clock.mhz, 2),
        target.part.capacity,
    )
    report.notes, report.toolchain = notes, choose_toolchain(toolchain) if is_xilinx else None
    if dsps and device.family == "gowin":
        report.warn(
            "nextpnr does not time Gowin's DSPs, so a build that passes may fail on the chip"
        )

    project = Project(design, target, folder, report, seed, progress)
    folder.mkdir(parents=True, exist_ok=True)
    _remove_results(folder)
    progress("Elaborating")
    try:
        if is_xilinx:
            _build_xilinx(project, chip, clock_mhz)
        else:
            build_with_nextpnr(project, chip, dsps=dsps)
        if report.bitstream and not (folder / report.bitstream).exists():
            raise tools.ToolError(
                f"the tools wrote no {report.bitstream}: see the logs in {folder}"
            )
    except (BuildError, tools.ToolError) as error:
        report.error, report.bitstream = str(error), None
        _remove_results(folder)
    report.write(folder)
    return report


def _chip(design: Design, target: Target, clock: Clock) -> tuple[Chip, list[str]]:
    """The top level, and what the user should know about it."""
    core = design.create()
    is_kem, is_tested = description_of(core) is not None, has_answers(design, core)
    wants_uart = is_kem or not is_tested
    with target.blamed():
        pins = request_pins(target.make_platform(), target.board, wants_uart=wants_uart)
    notes = pins.notes + [MASK_NOTE] * (is_kem and "i_mask" in core.signature.members)
    if not is_kem and not is_tested:
        notes = [
            f"{design.name} offers no known answers, so the bitstream has no self test and no LED "
            "shows a verdict. A method known_answers() would give it one"
        ]

    has_link = is_kem and pins.uart is not None
    if has_link and target.has_internal_oscillator:
        notes.append(
            "the chip's internal oscillator may be off by a tenth, which is too much for a serial "
            "link: if it gives no answer, try other values of --baud at the host"
        )
    stores_answers = is_tested and not (is_kem and target.board.is_small)
    workload = design.known_answers(core) if stores_answers else None
    divisor = baud_divisor(clock.mhz, BAUD) if has_link else None
    top = Top(core, workload, divisor=divisor)
    return Chip(top, target.board, clock, wants_uart=wants_uart), notes


def _asks_for_dsps(design: Design) -> bool:
    return design.chosen.get("multiplier") == "dsp"


def _without_dsps(design: Design) -> Design:
    """The design's own multiplier of LUTs is pipelined, where the one from synthesis is not."""
    is_default = design.options.get("multiplier") == "dsp" and not _asks_for_dsps(design)
    return design.with_options(multiplier="lut") if is_default else design


def _build_xilinx(project: Project, chip: Chip, clock_mhz: float | None) -> None:
    """Write both projects, and run the report's ``toolchain``. ``chip`` is Vivado's.

    With no toolchain, Vivado's project is only synthesised, by Yosys.
    """
    report, dsps = project.report, _asks_for_dsps(project.design)
    if report.toolchain:
        find_toolchain(report.toolchain)
    open_chip = _for_openxc7(project, clock_mhz)
    for_vivado = vivado.write_project(project, chip)
    for_openxc7 = openxc7.write_project(project, open_chip, dsps=dsps)

    if report.toolchain == "openxc7":
        openxc7.run(project, for_openxc7, dsps=dsps)
    else:
        project.progress("Synthesising: with Yosys")
        report.resources = synthesise(for_vivado, "xc7", project.folder, name="top").resources
        if report.toolchain is None:
            openxc7.judge_unrouted(report, dsps=dsps)
            return
        vivado.run(project)
    report.bitstream = "top.bit"


def _for_openxc7(project: Project, mhz: float | None) -> Chip:
    """Its defaults, where the user has not chosen. If it is to run, the report is about it."""
    target, report = project.target, project.report
    is_classic = report.toolchain == "openxc7" and openxc7.is_classic(project)
    design = _without_dsps(project.design)
    mhz = mhz or target.default_mhz(openxc7.CLASSIC_MHZ if is_classic else None)
    clock = plan_clock(target.device, target.oscillator_mhz, mhz, divided=True)
    risks = {
        "gets DSPs wrong on the chip in its older releases": _asks_for_dsps(design),
        f"needs a PLL for {clock.mhz:g} MHz, and in some releases that never locks; "
        f"{target.oscillator_mhz:g} MHz over a whole number needs none": clock.multiplier > 1,
        f"has the older router here, which times no memory, so above {openxc7.CLASSIC_MHZ} MHz a "
        "build that passes may still fail on the chip": is_classic
        and clock.mhz > openxc7.CLASSIC_MHZ,
    }
    found = [f"openXC7 {risk}" for risk, applies in risks.items() if applies]
    if report.toolchain == "openxc7":
        report.options, report.clock_mhz = design.shown(), round(clock.mhz, 2)
        for risk in found:
            report.warn(risk)
    elif report.toolchain is None:
        report.notes += found
    if is_classic:
        report.notes.append(
            "this older router times no DSP, block RAM or write to a LUT RAM, so its Fmax is an "
            "upper bound"
        )
    return _chip(design, target, clock)[0]


def _remove_results(folder: Path) -> None:
    """An older bitstream must not pass for this build's."""
    for name in (*BITSTREAMS.values(), "top.svf", "report.json"):
        (folder / name).unlink(missing_ok=True)
