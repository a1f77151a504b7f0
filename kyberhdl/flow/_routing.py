"""Placing and routing with nextpnr."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from amaranth import ClockDomain, ClockSignal, Module, ResetSignal, Signal
from amaranth.back import rtlil  # pyright: ignore[reportAttributeAccessIssue]
from amaranth.lib.wiring import In, Out

from .. import _tools as tools
from .._block import Block
from ._floorplan import fix_dsps
from ._harness import keep_alive
from ._netlist import Netlist
from ._packing import pack_registers
from ._paths import HardDelays, RoutedPaths
from ._results import run_once
from ._synthesis import synthesise
from ._timing import Timing, read_timing
from ._watchdog import PlacerStuck, Watchdog

ROUTERS = {"ecp5": "nextpnr-ecp5", "ice40": "nextpnr-ice40", "gowin": "nextpnr-himbaechel-gowin"}
_ROUTER_INPUTS = ("json", "lpf", "pcf", "cst")  # the netlist, and each family's constraints
_REFERENCE_PART = ["--85k", "--package", "CABGA381", "--speed", "6"]
_CLASSES = 20  # of path, that a report lists
_SPARE_SEEDS = 4
_AIM_MHZ = 100  # what the placer is told where there is no clock to meet


class _Registered(Block):
    """A design between registers, which one pin feeds and another observes."""

    clock: Signal
    reset: Signal
    serial_in: Signal
    serial_out: Signal

    def __init__(self, design: Any) -> None:
        self._design = design
        super().__init__({"clock": In(1), "reset": In(1), "serial_in": In(1), "serial_out": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reset = Signal(name="reset_register", reset_less=True)
        m.domains.sync = ClockDomain()
        m.submodules.design = design = self._design
        m.d.sync += reset.eq(self.reset)
        m.d.comb += [
            ClockSignal().eq(self.clock),
            ResetSignal().eq(reset),
            self.serial_out.eq(keep_alive(m, design.signature.flatten(design), self.serial_in)),
        ]
        return m


def fmax(
    design: Any,
    folder: str | Path,
    *,
    seed: int = 1,
    progress: Callable[[str], object] = lambda step: None,
) -> Timing:
    """Route a component on an LFE5U-85F of speed grade 6, with its ports registered.

    The logs and nextpnr's report, ``route-report.json``, stay in ``folder``. ``progress`` is
    called with a few words on each step of the placer and the router.
    """
    source = rtlil.convert(_Registered(design), name="top", emit_src=False)
    synthesise(source, "ecp5", Path(folder), name="route")
    part = [*_REFERENCE_PART, "--lpf-allow-unconstrained"]
    return route("ecp5", part, Path(folder), mhz=None, seed=seed, name="route", progress=progress)


def with_defaults(
    family: str, options: Sequence[str], *, mhz: float | None, seed: int
) -> list[str]:
    """``options``, and ours where they do not have them: nextpnr refuses to be told twice."""
    ours = [["--freq", f"{mhz or _AIM_MHZ:g}"], ["--seed", str(seed)], ["--timing-allow-fail"]]
    if family == "ecp5":
        ours.append(["--placer", "static"])  # the default placer leaves Keccak too dense to route
    if family == "ecp5" and mhz:
        ours.append(["--tmg-ripup"])  # what misses the clock is routed again, up to 50 times
    given = {option.partition("=")[0] for option in options}
    return [*options, *(word for each in ours if each[0] not in given for word in each)]


def check_router(family: str, options: Sequence[str], folder: Path) -> None:
    """Given no netlist, nextpnr only checks its options and loads the part, within a second."""
    tools.run(ROUTERS[family], options, folder)


def route(
    family: str,
    options: Sequence[str],
    folder: Path,
    *,
    mhz: float | None,
    seed: int,
    name: str,
    progress: Callable[[str], object],
) -> Timing:
    """Place and route the netlist ``name.json``, whether or not it meets ``mhz``, if given.

    If the placer gets stuck, it starts again with the next seed.
    """
    router, log, delays = ROUTERS[family], f"{name}-nextpnr.log", f"{name}.sdf"
    files = ["--json", f"{name}.json", "--report", f"{name}-report.json"]
    files += ["--log", log, "--sdf", delays]

    def arguments(seed: int) -> list[str]:
        return [*with_defaults(family, options, mhz=mhz, seed=seed), *files]

    def run() -> str:
        def attempt(seed: int) -> str:
            watchdog = Watchdog(progress, folder / log)
            return tools.run(router, arguments(seed), folder, log=log, watch=watchdog.read)

        for each in range(seed, seed + _SPARE_SEEDS):
            with suppress(PlacerStuck):
                return attempt(each)
        return attempt(seed + _SPARE_SEEDS)

    if family == "ecp5":
        _prepare_for_ecp5(folder / f"{name}.json", options)
    for stale in (log, delays):
        (folder / stale).unlink(missing_ok=True)
    run_once(run, router, arguments(seed), folder, [f"{name}.{kind}" for kind in _ROUTER_INPUTS])
    netlist = Netlist(folder, name)
    timing = read_timing(tools.read(folder / log), netlist)
    if timing is None:
        raise tools.ToolError(f"nextpnr found no path to time (see {folder / log})")
    hard = HardDelays.of(options) if family == "ecp5" else None
    paths = RoutedPaths(tools.read(folder / delays), netlist, hard)
    slowest = min([timing, *paths.untimed], key=lambda each: each.fmax_mhz)
    return replace(
        slowest, hold_violations=timing.hold_violations, slow_paths=paths.worst(_CLASSES)
    )


def _prepare_for_ecp5(path: Path, options: Sequence[str]) -> None:
    design = json.loads(path.read_bytes())
    pack_registers(design["modules"]["top"])
    if "--85k" in options or "--um5g-85k" in options:
        fix_dsps(design["modules"]["top"])
    tools.write(path, json.dumps(design))
