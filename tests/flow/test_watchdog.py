"""Following a route. ``logs/`` has lines that nextpnr 0.11.1 printed for Gowin and ECP5 parts."""

import sys
from contextlib import suppress
from itertools import chain, cycle, islice, repeat
from pathlib import Path

import pytest

from kyberhdl import _tools as tools
from kyberhdl.cli._output import progress
from kyberhdl.flow._routing import route, with_defaults
from kyberhdl.flow._watchdog import PlacerStuck, Watchdog

ARCS = "Info:       4000 |     1063       2936 |  469   531 | {:9}|       3.87      11.65|"
WIRES = "Info:     iter=4 wires=15890 overused={0} overuse={0} archfail=NA"


def follow(lines):
    steps = []
    watchdog = Watchdog(steps.append, Path("top-nextpnr.log"))
    for line in lines:
        watchdog.read(line)
    return steps


def log(name):
    return (Path(__file__).with_name("logs") / f"{name}.txt").read_text().splitlines()


@pytest.mark.parametrize(
    "name, step",
    [
        ("router1", "Routing: 3,373 arcs left"),
        ("router2", "Routing: 1,482 wires overused"),
        ("router2", "Placing: iteration 5"),
        ("static", "Placing: iteration 50"),
    ],
)
def test_a_real_log_tells_its_stages(name, step):
    steps = follow(log(name))
    stages = dict.fromkeys(each.partition(":")[0] for each in steps)
    assert list(stages) == ["Packing", "Placing", "Routing"] and step in steps


@pytest.mark.parametrize(
    "line, left",
    [
        (WIRES, [int(20_000 * 0.998**n) for n in range(6000)]),  # 0.2% in a pass
        (WIRES, [9000, 400, 30, *[3, 5, 4] * 500, 0]),  # the last few, for 1,500 passes
        (WIRES, [9000, 400, *[40, 62, 36] * 200, 0]),
        (WIRES, [9000, *[12_000] * 20, 5000, 0]),  # worse before it is better
        (ARCS, [*range(150_000, 20_000, -900), *[21_000, 24_000] * 300, 500, 0]),
        (ARCS, [*range(5000, 300, -10), *[310] * 400, 0]),
    ],
)
def test_a_route_that_is_slow_but_ends_is_left_alone(line, left):
    steps = []
    with suppress(tools.ToolError):
        steps = follow(map(line.format, left))
    assert len(steps) == len(left) and steps[-1].startswith("Routing: 0 ")


@pytest.mark.parametrize(
    "line, start, stuck, within",
    [
        (WIRES, [90_000, 30_000, 9000], [5800, 5830, 5790], 40),
        (WIRES, [5927, 61, 4], [3], 2010),
        (ARCS, range(60_000, 9000, -900), [9000, 9600, 8950], 400),
    ],
)
def test_a_stalled_route_is_stopped(line, start, stuck, within):
    with pytest.raises(tools.ToolError, match=r"no longer converges.*--seed.*top-nextpnr\.log"):
        follow(map(line.format, islice(chain(start, cycle(stuck)), within)))


@pytest.mark.parametrize(("stuck", "tried"), [(0, [5]), (2, [5, 6, 7]), (5, [5, 6, 7, 8, 9])])
def test_a_stuck_placer_gets_the_next_seed(stuck, tried, tmp_path, monkeypatch):
    seeds = []

    def nextpnr(tool, arguments, folder, *, log, watch):
        seeds.append(int(arguments[arguments.index("--seed") + 1]))
        for n in range(1000 if len(seeds) <= stuck else 120):
            watch(f"Info: iter={500 + n} steplen=1.930507 a=752.651428 penalty=[{n}.97, {n}.97]")
        raise tools.ToolError("it went on to route")

    monkeypatch.delenv("KYBERHDL_RESULTS", raising=False)
    monkeypatch.setattr(tools, "run", nextpnr)
    with pytest.raises(tools.ToolError, match="another --seed" if stuck == 5 else "went on"):
        route("ice40", [], tmp_path, mhz=12, seed=5, name="top", progress=lambda step: None)
    assert seeds == tried


def test_a_placer_that_finds_no_room_counts_as_stuck():
    """On a part that is 94% full, it does so with some seeds and not with others."""
    line = "ERROR: Unable to find legal placement for all cells, design is probably at utilisation"
    with pytest.raises(PlacerStuck, match=r"too full.*--seed"):
        Watchdog(lambda step: None, Path("top-nextpnr.log")).read(f"{line} limit.")


@pytest.mark.parametrize("mhz, routes_again", [(125, True), (None, False)])
def test_paths_are_routed_again_only_for_a_clock_that_must_be_met(mhz, routes_again):
    """A block that is only measured would else be routed fifty times for being slow."""
    assert ("--tmg-ripup" in with_defaults("ecp5", [], mhz=mhz, seed=1)) == routes_again


def test_the_router_is_stopped_with_it(tmp_path, monkeypatch):
    """This one would print its lines, and then say nothing for an hour."""
    monkeypatch.setenv("ROUTER", sys.executable)
    lines = "\n".join(repeat(WIRES.format(5800), 50))
    program = f"import time; print({lines!r}, flush=True); time.sleep(3600)"
    watchdog = Watchdog(lambda step: None, tmp_path)
    with pytest.raises(tools.ToolError, match="no longer converges"):
        tools.run("router", ["-c", program], tmp_path, watch=watchdog.read)


def test_a_log_gets_each_stage_and_then_a_line_every_half_minute(capsys, monkeypatch):
    with progress(logged=True) as step:
        for seconds, text in (
            (0, "Placing: a"),
            (1, "Routing: b"),
            (20, "Routing: c"),
            (40, "Routing: d"),
        ):
            monkeypatch.setattr("time.monotonic", lambda seconds=seconds: seconds)
            step(text)
    assert [line[-1] for line in capsys.readouterr().err.splitlines()] == ["a", "b", "d"]
