from itertools import product
from random import Random

import pytest
from amaranth import Cat, Module, Signal, signed
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from kyberhdl._parts.ntt.layers import _folded, union
from kyberhdl.flow import area
from kyberhdl.model import inverse_ntt, ntt
from kyberhdl.ntt import ARCHITECTURES, NTT, Direction
from kyberhdl.params import N, Q
from kyberhdl.reduce import REDUCERS
from kyberhdl.reduce._sums import lift
from kyberhdl.testing import (
    EXTREME_POLYNOMIALS,
    FULL_SPEED,
    Traffic,
    from_beats,
    polynomials,
    receive,
    run_streams,
    send,
    simulator,
    to_beats,
    traffic,
)

from ..support.wiping import measured_wipe

FORWARD, INVERSE = Direction.FORWARD.value, Direction.INVERSE.value
EVERY_CHANGE = [FORWARD, INVERSE, INVERSE, FORWARD, FORWARD, INVERSE]
DIRECTIONS = ("forward", "inverse", "both")

# Every pair of lanes and direction, and every value of the other options.
SOME_OPTIONS = [
    {"lanes": 2, "direction": "forward"},
    {"lanes": 2, "direction": "inverse", "reducer": "k2red", "multiplier": "lut", "stages": 10},
    {"lanes": 2, "direction": "both", "reducer": "barrett13", "stages": 5, "memory": "lut"},
    {"lanes": 4, "direction": "forward", "reducer": "k2red", "stages": 4, "memory": "block"},
    {"lanes": 4, "direction": "inverse", "reducer": "barrett13"},
    {"lanes": 4, "direction": "both", "reducer": "montgomery"},
]
MORE_OPTIONS = [
    {"lanes": lanes, "direction": direction, "reducer": reducer, "stages": 4 + n % 7}
    for n, (lanes, direction, reducer) in enumerate(product((2, 4), DIRECTIONS, REDUCERS))
]


WIDE_OPTIONS = [
    {"lanes": 8, "direction": "both"},
    {"lanes": 8, "direction": "forward", "reducer": "k2red", "stages": 10, "memory": "block"},
    {"lanes": 8, "direction": "inverse", "reducer": "barrett13", "multiplier": "lut", "stages": 10},
    {"lanes": 8, "direction": "inverse", "reducer": "k2red", "stages": 4},
    {"lanes": 8, "direction": "both", "reducer": "montgomery", "memory": "block"},
    {"lanes": 8, "direction": "both", "stages": 10},
]


def label(options):
    return "-".join(map(str, options.values()))


every_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)
# For the quick tests. Between them: every value of each option, and every direction in each
# architecture.
QUICK = {
    "mdc": [*SOME_OPTIONS[1:4], WIDE_OPTIONS[0]],
    "2x2": [SOME_OPTIONS[1], SOME_OPTIONS[5]],
    "inplace": [SOME_OPTIONS[3], SOME_OPTIONS[5]],
}


def with_many_options(quick):
    return pytest.mark.parametrize(
        ("architecture", "options"),
        [
            pytest.param(
                architecture,
                options,
                id=f"{architecture}-{label(options)}",
                marks=() if options in quick[architecture] else pytest.mark.slow,
            )
            for architecture in ARCHITECTURES
            for options in SOME_OPTIONS + MORE_OPTIONS + WIDE_OPTIONS * (architecture == "mdc")
        ],
    )


many_options = with_many_options(QUICK)


def random_polynomials(count, seed=0):
    rng = Random(seed)
    return [rng.choices(range(Q), k=N) for _ in range(count)]


def beats_of(dut, fs):
    return to_beats([c for f in fs for c in f], len(dut.i.payload))


def transformed(fs, directions):
    return [c for f, way in zip(fs, directions) for c in (inverse_ntt if way else ntt)(f)]


def check(dut, fs, directions, traffic=FULL_SPEED):
    """Run ``fs`` through ``dut``, and compare with the model."""
    inputs = {"i": beats_of(dut, fs)}
    if hasattr(dut, "cmd"):
        inputs["cmd"] = directions[: len(fs)]
    run = run_streams(dut, inputs, {"o": len(inputs["i"])}, traffic)
    assert from_beats(run["o"]) == transformed(fs, directions)
    return run


def directions_for(direction):
    return {"forward": [FORWARD] * 6, "inverse": [INVERSE] * 6, "both": EVERY_CHANGE}[direction]


@many_options
def test_a_steady_stream_has_the_stated_interval(architecture, options):
    dut = NTT(architecture=architecture, **options)
    fs, beats = [*EXTREME_POLYNOMIALS, *random_polynomials(1)], N // options["lanes"]
    run = check(dut, fs, directions_for(options["direction"]))
    if architecture == "mdc":
        assert run.cycles["i"][-1] - run.cycles["i"][0] == len(fs) * beats - 1
    if options["direction"] != "both":  # the two directions may leave after different delays
        ends = run.cycles["o"][beats - 1 :: beats]
        assert (ends[3] - ends[1]) / 2 == dut.interval  # the first and the last are not steady


@many_options
def test_a_lone_polynomial_has_the_stated_latency(architecture, options):
    dut = NTT(architecture=architecture, **options)
    ways = set(directions_for(options["direction"]))
    runs = [check(dut, random_polynomials(1), [way]) for way in ways]
    assert max(run.latency() for run in runs) == dut.delay
    assert max(run.latency(N // options["lanes"]) for run in runs) == dut.latency


# The test after this one has four lanes and both directions.
@with_many_options(
    {"mdc": [SOME_OPTIONS[2], WIDE_OPTIONS[0]], "2x2": [SOME_OPTIONS[1]], "inplace": []}
)
def test_gaps_and_stalls_change_nothing(architecture, options):
    dut = NTT(architecture=architecture, **options)
    pace = Traffic(gaps=0.2, stalls=0.4, seed=len(label(options)))
    check(dut, random_polynomials(3), directions_for(options["direction"]), pace)


@every_architecture
@settings(max_examples=2)
@given(
    jobs=st.lists(
        st.tuples(polynomials(), st.sampled_from([FORWARD, INVERSE])), min_size=2, max_size=3
    ),
    traffic=traffic(),
)
def test_any_polynomials_in_any_directions(architecture, jobs, traffic):
    check(NTT(lanes=4, direction="both", architecture=architecture), *zip(*jobs), traffic)


def simulate(dut, bench, *background):
    """Run until ``bench`` ends, which it must do in 5,000 cycles."""

    async def give_up(ctx):
        for _ in range(5000):
            await ctx.tick()
        pytest.fail("the output never came")

    sim = simulator(dut)
    for each in (*background, give_up):
        sim.add_testbench(each, background=True)
    sim.add_testbench(bench)
    sim.run()


def sender(port, words):
    async def bench(ctx):
        await send(ctx, port, words)

    return bench


def take_after(dut, fs, directions, *, wait, count, extra=()):
    """Offer ``fs`` and ``extra`` beats. Take ``count`` beats, starting ``wait`` cycles late."""
    taken = []

    async def take(ctx):
        await ctx.tick().repeat(wait)
        taken.extend(await receive(ctx, dut.o, count))

    simulate(dut, take, sender(dut.i, [*beats_of(dut, fs), *extra]), sender(dut.cmd, directions))
    assert from_beats(taken[0]) == transformed(fs, directions)
    return taken[1]


@every_architecture
def test_a_polynomial_comes_out_though_the_next_is_half_in(architecture):
    dut = NTT(lanes=4, direction="both", architecture=architecture)
    half = [[1, 2, 3, 4]] * 32
    take_after(dut, random_polynomials(1), [FORWARD, INVERSE], wait=1, count=64, extra=half)


@every_architecture
def test_a_long_stall_loses_nothing(architecture):
    dut = NTT(lanes=4, direction="both", architecture=architecture, reducer="k2red")
    take_after(dut, random_polynomials(5), EVERY_CHANGE, wait=800, count=5 * 64)


@pytest.mark.parametrize("lanes", [4, 8])
def test_the_pipeline_runs_at_full_rate_after_a_long_stall(lanes):
    dut, beats = NTT(lanes=lanes, direction="both"), 6 * N // lanes
    cycles = take_after(dut, random_polynomials(6), [FORWARD] * 6, wait=beats, count=beats)
    assert cycles == list(range(beats))


def test_eight_lanes_are_for_the_pipeline_alone():
    assert NTT(lanes=8, direction="both").core.delay == 101
    for architecture in ("2x2", "inplace"):
        with pytest.raises(ValueError, match="lanes must be one of 2, 4, not 8"):
            NTT(lanes=8, architecture=architecture)


def test_the_pipeline_turns_round_behind_its_own_output():
    """As in decapsulation, which pays this latency four times."""
    dut = NTT(lanes=4, direction="both")
    fs, directions, moved = random_polynomials(3), [FORWARD, FORWARD, INVERSE], {}
    pause = dut.delay - 64 + 20  # until 20 cycles after the second polynomial starts to leave

    async def give(ctx):
        first = await send(ctx, dut.i, beats_of(dut, fs[:2]))
        await ctx.tick().repeat(pause)
        moved["start"] = first[-1] + 1 + pause + (await send(ctx, dut.i, beats_of(dut, fs[2:])))[0]

    async def take(ctx):
        moved["words"], moved["cycles"] = await receive(ctx, dut.o, 3 * 64)

    simulate(dut, take, give, sender(dut.cmd, directions))
    assert from_beats(moved["words"]) == transformed(fs, directions)
    assert moved["cycles"][-1] - moved["start"] == dut.latency
    assert dut.latency - 63 == dut.delay <= 156


@pytest.mark.parametrize(
    "direction", ["both", *(pytest.param(each, marks=pytest.mark.slow) for each in DIRECTIONS[:2])]
)
def test_lazy_layers_are_right_and_within_their_ranges_at_the_extremes(direction):
    """Polynomials never come near the bounds, so each layer is driven there by itself."""
    core, rng = NTT(lanes=2, direction=direction).core, Random(0)
    taken = [range(Q)] * len(core._options.inverses)
    for layer in core._layers:
        cases = []
        for inverse, values, table, ranges in zip(
            core._options.inverses, taken, layer.tables, layer.ranges
        ):
            for _ in range(300):
                x, y = (
                    rng.choice([*values[:20], *values[-20:], *rng.sample(values, 9)]) for _ in "xy"
                )
                w = rng.choice([min(table), max(table), rng.choice(table)])
                cases.append((inverse, x, y, w, ranges))
        rng.shuffle(cases)
        for (inverse, x, y, w, ranges), found in zip(cases, run_layer(layer, cases), strict=True):
            zeta = w * pow(2**12, -1, Q)
            exact = ((x + y) * 1665, zeta * (x - y)) if inverse else (x + zeta * y, x - zeta * y)
            assert [each % Q for each in found] == [each % Q for each in exact]
            assert all(each in ranges for each in found)
        taken = layer.ranges
        assert union(taken).start >= -(2**14) and union(taken).stop <= 2**14
    assert union(taken) == range(Q)


def run_layer(layer, cases):
    results = []

    async def bench(ctx):
        for inverse, x, y, w, _ in [*cases, *cases[: layer.latency]]:
            ctx.set(layer.i, [x, y])
            ctx.set(Cat(layer.twiddles, layer.inverse), w % 2**12 | inverse << 12)
            results.append([ctx.get(lane) for lane in layer.o])
            await ctx.tick()

    simulate(layer, bench)
    return results[layer.latency :]


@pytest.mark.slow
def test_the_last_correction_is_right_for_every_value():
    m, value = Module(), Signal(signed(15))
    reduced = lift(_folded(m, value, kept=range(11)))

    async def bench(ctx):
        for each in range(-(2**14), 2**14):
            ctx.set(value, each)
            assert ctx.get(reduced) == each % Q

    sim = Simulator(m)
    sim.add_testbench(bench)
    sim.run()


def pair_cycles(dut, direction):
    """Cycles that the 2×2 transform takes for two polynomials, counted as for an in-place engine.

    That is from when the first is in memory to when the last word of the second is written. The
    second is still being loaded at the start, which can only add to the count.
    """
    fs, busy = random_polynomials(2), []

    async def watch(ctx):
        async for _, _, value in ctx.tick().sample(dut.core.busy):
            busy.append(value)

    async def take(ctx):
        words, _ = await receive(ctx, dut.o, len(beats_of(dut, fs)))
        assert from_beats(words) == transformed(fs, directions_for(direction))

    simulate(dut, take, watch, sender(dut.i, beats_of(dut, fs)))
    return len(busy) - busy[::-1].index(1) - busy.index(1)


@pytest.mark.parametrize(
    ("lanes", "direction"),
    [
        (2, "forward"),
        (4, "inverse"),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in [(2, "inverse"), (4, "forward")]),
    ],
)
@pytest.mark.parametrize(("stages", "limit"), [(6, 560), (None, 578)])
def test_the_square_does_a_pair_in_fewer_cycles_than_the_papers_644(
    lanes, direction, stages, limit
):
    """The default has three more stages for its clock, and each costs a pair up to six cycles."""
    dut = NTT(lanes=lanes, direction=direction, architecture="2x2", stages=stages)
    assert 2 * 4 * 64 < pair_cycles(dut, direction) <= limit


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        pytest.param({"direction": "both"} | options, limit, id=label(options), marks=marks or ())
        for options, limit, *marks in [
            ({"lanes": 8}, 34),
            ({"lanes": 4}, 66, pytest.mark.slow),
            ({"lanes": 4, "multiplier": "lut"}, 75, pytest.mark.slow),
            ({"lanes": 8, "direction": "inverse", "memory": "block"}, 34, pytest.mark.slow),
            ({"lanes": 2}, 130, pytest.mark.slow),
            ({"lanes": 2, "architecture": "2x2"}, 65, pytest.mark.slow),
            ({"lanes": 4, "architecture": "2x2"}, 65, pytest.mark.slow),
            ({"lanes": 2, "architecture": "inplace"}, 66, pytest.mark.slow),
            ({"lanes": 4, "architecture": "inplace"}, 34, pytest.mark.slow),
        ]
    ],
)
def test_a_held_reset_wipes_everything_in_the_stated_time(options, limit):
    dut = NTT(**options)

    def start(bench, seed):
        if "cmd" in bench.inputs:
            bench.send("cmd", EVERY_CHANGE * 2)
        bench.send("i", beats_of(dut, random_polynomials(12, seed)))
        bench.accept("o", 12 * N)
        bench.step(dut.latency + 2 * int(dut.interval) + 7)

    assert dut._wipe_cycles - 2 <= measured_wipe(dut, start) <= dut._wipe_cycles <= limit


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "dsps"),
    [
        ({}, 7),
        ({"multiplier": "lut"}, 0),
        ({"lanes": 4, "direction": "both"}, 14),
        ({"architecture": "2x2"}, 4),
    ],
    ids=str,
)
def test_multipliers_and_memories_map_as_asked(options, dsps, tmp_path):
    found = area(NTT(**options, memory="lut"), "xc7", tmp_path)
    assert (found["dsp"], found["bram"]) == (dsps, 0)
    assert found["lut"] <= 4700


@every_architecture
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("lanes", 16),
        ("direction", "backward"),
        ("architecture", "sdf"),
        ("reducer", "plantard"),
        ("multiplier", "bram"),
        ("stages", 3),
        ("memory", "ultra"),
    ],
)
def test_a_bad_option_is_refused(architecture, name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*, not {value!r}"):
        NTT(**{"architecture": architecture, name: value})
