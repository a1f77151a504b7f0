"""What both simulators promise: errors that explain, waveforms, and the same cycles."""

import signal
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from amaranth import ClockDomain, DomainRenamer, Elaboratable, Module, Signal, signed
from amaranth.lib import data, wiring
from vcd.reader import TokenKind, tokenize

from kyberhdl._tools import ToolError
from kyberhdl.sim._interpreted import InterpretedBench
from kyberhdl.stream import (
    FIFO,
    Crossing,
    Fork,
    Join,
    Map,
    Relane,
    SkidBuffer,
    chain,
    coefficients,
    message,
    new_stream,
    packet,
    stream_in,
    stream_out,
)
from kyberhdl.testing import (
    CompiledBench,
    StreamError,
    Traffic,
    run_streams,
    send,
    simulator,
    to_message,
)

both = pytest.mark.parametrize("compiled", [False, True])
benches = pytest.mark.parametrize("kind", [InterpretedBench, CompiledBench])
BUFFER = SkidBuffer(16)


class Late(wiring.Component):
    """Passes words on, but only once 8 have come in."""

    i: stream_in(8)
    o: stream_out(8)

    def elaborate(self, platform):
        m = Module()
        m.submodules.store = store = FIFO(8, depth=16)
        stored, opened = new_stream(8, "stored"), Signal()
        wiring.connect(m, wiring.flipped(self.i), store.i)
        wiring.connect(m, store.o, wiring.flipped(stored))
        m.d.sync += opened.eq(opened | (store.level == 7))
        m.d.comb += [
            self.o.valid.eq(stored.valid & opened),
            self.o.payload.eq(stored.payload),
            stored.ready.eq(self.o.ready & opened),
        ]
        return m


class Diamond(wiring.Component):
    """A fork and a join, with a FIFO to bridge the time that the other branch takes."""

    i: stream_in(8)
    o: stream_out(data.ArrayLayout(8, 2))

    def __init__(self, depth):
        self.depth = depth
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.fork = fork = Fork(8)
        m.submodules.bypass = bypass = FIFO(8, depth=self.depth)
        m.submodules.late = late = Late()
        m.submodules.pair = pair = Join(data.ArrayLayout(8, 2))
        wiring.connect(m, wiring.flipped(self.i), fork.i)
        for n, branch in enumerate([bypass, late]):
            wiring.connect(m, fork.o[n], branch.i)
            wiring.connect(m, branch.o, pair.i[n])
        wiring.connect(m, pair.o, wiring.flipped(self.o))
        return m


@both
def test_a_hang_names_the_fifo_that_is_too_shallow(compiled):
    with pytest.raises(StreamError) as caught:
        run_streams(Diamond(4), {"i": range(20)}, {"o": 20}, patience=50, compiled=compiled)
    assert str(caught.value).split("\n  ") == [
        "nothing moved for 50 cycles; unfinished: ['i', 'o']",
        "beats moved: i 5 of 20, o 0 of 20",
        "full FIFOs: bypass",
        "inputs that are waited for: pair.i[1]",
        "offered but not taken:",
        "  i -> fork.i",
        "  fork.o[0] -> bypass.i",
        "  bypass.o -> pair.i[0]",
        "  late.store.o -> late.stored",
    ]


def test_a_deeper_fifo_mends_that_hang_and_too_few_words_are_another():
    assert run_streams(Diamond(8), {"i": range(20)}, {"o": 20})["o"] == [[n, n] for n in range(20)]
    with pytest.raises(StreamError, match="i 20 of 20, o 20 of 21\n  no stream offers"):
        run_streams(Diamond(8), {"i": range(20)}, {"o": 21}, patience=50)


def test_a_design_that_the_cache_knew_explains_its_hang_too():
    for _ in range(2):
        bench = CompiledBench(FIFO(8, depth=4))
        bench.send("i", range(20))
        with pytest.raises(StreamError, match="full FIFOs: the design"):
            bench.run("i", patience=50)


def read_waveform(path):
    """The changes of each variable, as (time, value), by its path."""
    scope, names, changes, now = [], {}, {}, 0
    with path.open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.SCOPE:
                scope.append(token.data.ident)
            elif token.kind is TokenKind.UPSCOPE:
                scope.pop()
            elif token.kind is TokenKind.VAR:
                names[token.data.id_code] = ".".join([*scope, token.data.reference])
            elif token.kind is TokenKind.CHANGE_TIME:
                assert token.data > now or not changes
                now = token.data
            elif token.kind in (TokenKind.CHANGE_SCALAR, TokenKind.CHANGE_VECTOR):
                changes.setdefault(names[token.data.id_code], []).append(
                    (now, int(token.data.value))
                )
    assert not scope and len(changes) == len(names)
    return changes


def test_both_simulators_write_the_same_waveform_up_to_the_failure(tmp_path):
    waves = []
    for compiled in (False, True):
        path = tmp_path / f"wellenförmig {compiled}.vcd"
        with pytest.raises(StreamError):
            options = {"patience": 50, "compiled": compiled, "vcd": path}
            run_streams(Diamond(4), {"i": range(10, 30)}, {"o": 20}, **options)
        assert b"\r" not in path.read_bytes()
        waves.append(read_waveform(path))
    interpreted, compiled = waves
    assert interpreted == compiled
    assert [value for _, value in compiled["top.bypass.level"]] == [0, 1, 2, 3, 4]
    assert compiled["top.i__payload"][:3] == [(0, 10), (20_000, 11), (30_000, 12)]
    assert compiled["top.pair.o__payload[0]"][-1][1] == 10
    assert compiled["top.late.opened"] == [(0, 0)]
    assert compiled["top.clk"][:3] == [(0, 0), (10_000, 1), (15_000, 0)]
    assert compiled["top.clk"][-1] == ((6 + 51) * 10_000, 1)


@both
def test_each_clock_has_its_own_rate_and_each_port_its_own_cycles(compiled, tmp_path):
    dut, path = Crossing(16, i_domain="a", o_domain="b"), tmp_path / "two.vcd"
    options = {"clocks": {"a": 25e6, "b": 100e6}, "domains": {"i": "a", "o": "b"}, "vcd": path}
    run = run_streams(dut, {"i": range(9)}, {"o": 9}, compiled=compiled, **options)
    assert (run.interval(o="i"), run.interval()) == (1, 4)
    waves = read_waveform(path)
    assert waves["top.a_clk"][1:4] == [(40_000, 1), (60_000, 0), (80_000, 1)]
    rose = next(time for time, value in waves["top.o__valid"] if value)
    assert rose == 10_000 * run.cycles["o"][0]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "has a clock domain 'far': give its frequency in clocks"),
        ({"clocks": {"far": 1e-8}}, "the clock of 'far' must be in hertz"),
        ({"clocks": {"far": 1e8}}, "the domain of i, in domains, must be one of 'far', not 'sync'"),
        ({"clocks": {"far": 1e8}, "domains": {"x": "far"}}, "a port in domains .*, not 'x'"),
        ({"clocks": {"far": 1e8}, "domains": {"i": "near"}}, "domain of i.*, not 'near'"),
    ],
)
def test_a_missing_clock_is_named(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        run_streams(DomainRenamer("far")(SkidBuffer(8)), {"i": [1]}, {"o": 1}, **options)


def test_a_design_may_define_its_domain_and_need_not_be_a_component():
    class Plain(Elaboratable):
        def __init__(self):
            self.inner = SkidBuffer(signed(8))
            self.i, self.o = self.inner.i, self.inner.o

        def elaborate(self, platform):
            m = Module()
            m.domains.own = ClockDomain()
            m.submodules.inner = DomainRenamer("own")(self.inner)
            return m

    options = {"clocks": {"own": 1e6}, "domains": {"i": "own", "o": "own"}}
    assert run_streams(Plain(), {"i": [-3, 4]}, {"o": 2}, **options)["o"] == [-3, 4]


NESTED = data.StructLayout({"beat": coefficients(2), "last": 1})


@pytest.mark.parametrize(
    ("payload", "word", "complaint"),
    [
        (8, 256, "word 1 for i must fit 8 unsigned bits, and 256 does not"),
        (8, -1, "and -1 does not"),
        (8, [1], r"word 1 for i must be a value of unsigned\(8\), not \[1\]"),
        (8, 1.5, "not 1.5"),
        (packet(8), 512, "must fit 9 unsigned bits"),
        (packet(8), {"data": 256}, "field 'data' of word 1 for i must fit 8"),
        (packet(8), {"date": 1}, r"has no field 'date'; its fields are \['data', 'last'\]"),
        (packet(8), [1, 0], "must be a dictionary of the fields"),
        (coefficients(4), [1, 2], "word 1 for i must have 4 lanes, not 2"),
        (coefficients(2), [0, 3329], "lane 1 of word 1 for i .* from 0 to 3328, not 3329"),
        (coefficients(2, 10), [1024, 0], "lane 0 of word 1 for i must fit 10"),
        (NESTED, {"beat": [4000, 0]}, "lane 0 of field 'beat' of word 1 for i .*, not 4000"),
    ],
)
def test_a_word_that_does_not_fit_is_named(payload, word, complaint):
    with pytest.raises(ValueError, match=complaint):
        run_streams(SkidBuffer(payload), {"i": [0, word]}, {"o": 2})


def test_a_relane_takes_any_value_and_a_struct_keeps_its_defaults():
    class Tagged(data.Struct):
        value: 4
        tag: 4 = 9

    dut = Relane(i_lanes=2, o_lanes=2)
    assert run_streams(dut, {"i": [[4095, 3329]]}, {"o": 1})["o"] == [[4095, 3329]]
    assert run_streams(SkidBuffer(Tagged), {"i": [{"value": 1}]}, {"o": 1})["o"] == [0x91]


@both
@pytest.mark.parametrize(
    ("inputs", "outputs", "complaint"),
    [
        ({"in": [1]}, {}, "no input stream 'in'; it has 'i'"),
        ({"o": [1]}, {}, "no input stream 'o'"),
        ({}, {"i": 1}, "no output stream 'i'; it has 'o'"),
        ({}, {"o": [1]}, r"o needs the number of words to take, not \[1\]"),
        ({"i": [2**16]}, {}, "word 0 for i must fit"),
        ({"i": range(10**12)}, {}, "i may move at most 16,777,216 words"),
        ({}, {"o": 10**12}, "o may move at most 16,777,216 words"),
    ],
)
def test_a_wrong_port_is_named(inputs, outputs, complaint, compiled):
    with pytest.raises(ValueError, match=complaint):
        run_streams(BUFFER, inputs, outputs, compiled=compiled)


class Relabel(wiring.Component):
    """Takes plain bits through any stages ``before``, and hands them on as a message."""

    i: stream_in(message(32).size)
    o: stream_out(message(32))

    def __init__(self, **before):
        super().__init__()
        self.before = before

    def elaborate(self, platform):
        m, layout = Module(), message(32)
        cast = Map(layout.size, layout, lambda bits: bits)
        chain(m, self, **self.before, cast=cast, inner=SkidBuffer(layout))
        return m


@both
@pytest.mark.parametrize(
    ("word", "complaint"),
    [({"keep": 0b0011}, "a short word that is not"), ({"keep": 0b0101, "last": 1}, "a last word")],
)
def test_a_malformed_message_is_refused_wherever_it_is_taken(word, complaint, compiled):
    words = [*to_message(b"", 32), *to_message(b"abcdef", 32), word]
    bits = [message(32).const(word).as_bits() for word in words]
    dut = SkidBuffer(message(32))
    assert len(run_streams(dut, {"i": words[:3]}, {"o": 3}, compiled=compiled)["o"]) == 3
    with pytest.raises(StreamError, match=f"in cycle 3, i took {complaint}"):
        run_streams(dut, {"i": words}, {"o": 4}, compiled=compiled)
    with pytest.raises(StreamError, match=f"in cycle 3, inner.i took {complaint}"):
        run_streams(Relabel(), {"i": bits}, {"o": 4}, compiled=compiled)


@benches
def test_a_block_in_reset_takes_no_word_malformed_or_not(kind):
    layout = message(32)
    short = layout.const({"keep": 0b0011}).as_bits()
    running, in_reset = (kind(Relabel(delay=SkidBuffer(layout.size))) for _ in range(2))
    for bench in (running, in_reset):
        bench.send("i", [short])
        bench.step()
    with pytest.raises(StreamError, match=r"in cycle 1, inner\.i took a short word"):
        running.step()
    in_reset.reset()
    in_reset.step(3)
    assert not in_reset["o__valid"]


def test_a_test_bench_of_ones_own_gets_that_error_too():
    sim = simulator(dut := SkidBuffer(message(32)))

    async def bench(ctx):
        await send(ctx, dut.i, [{"keep": 1}])
        await ctx.tick()

    sim.add_testbench(bench)
    with pytest.raises(StreamError, match="in cycle 0, i took a short word"):
        sim.run()


@both
@pytest.mark.parametrize(
    "traffic", [Traffic(gaps=0.75), Traffic(stalls=0.75)], ids=["gaps", "stalls"]
)
def test_a_bench_pauses_as_often_as_it_is_told(traffic, compiled):
    run = run_streams(BUFFER, {"i": range(300)}, {"o": 300}, traffic, compiled=compiled)
    assert run["o"] == list(range(300))
    assert 3.3 < run.interval() < 5.7  # 4, or 5 for a consumer that waits for `valid`


@benches
@pytest.mark.parametrize("noisy", [False, True])
def test_a_supply_never_runs_dry_and_is_no_sign_of_life(kind, noisy):
    bench = kind(BUFFER)
    bench.supply("i", Random(1) if noisy else 7, Traffic(gaps=0.3))
    bench.accept("o", 50, Traffic(stalls=0.5))
    bench.run("o")
    words = set(bench.moved("o")[0])
    assert len(words) > 45 if noisy else words == {7}
    assert bench.moved("i") == ([], [])
    bench.reset()
    bench.accept("o", 1)
    with pytest.raises(StreamError, match="nothing moved"):
        bench.run("o", patience=20)


@benches
def test_a_bench_that_was_interrupted_works_after_a_reset(kind):
    bench, rng = kind(BUFFER), Random(1)
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(40):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.0005, 0.003))
                while True:
                    bench.send("i", range(size := rng.randrange(1, 200)))
                    bench.accept("o", size)
                    bench.step(size)
                    bench.reset(size)
            bench.reset()
            bench.send("i", [1, 2, 3])
            bench.accept("o", 3)
            bench.run("o", patience=10)
            assert bench.moved("o")[0] == [1, 2, 3]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def test_threads_take_turns_at_a_compiled_bench():
    bench = CompiledBench(BUFFER)

    def work(_):
        for _ in range(10):
            bench.send("i", [5] * 20_000)
            bench.accept("o", 20_000)
            bench.step(20_000)
            assert set(bench.moved("o")[0]) <= {5}

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert bench.cycle == 3 * 10 * 20_000


def test_a_recording_has_every_cycle_of_narrow_and_wide_signals():
    bench, words = CompiledBench(SkidBuffer(100)), [3**60 + n for n in range(5000)]
    bench.send("i", words)
    bench.accept("o", 5000)
    with bench.record(["o__valid", "o__payload"]) as traces:
        bench.run("o")
    assert traces == {"o__valid": [0] + [1] * 5000, "o__payload": [0, *words]}


def test_a_cache_that_cannot_be_written_gives_one_line_that_says_what_to_set(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KYBERHDL_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(
        ToolError, match=r"^[^\n]*: set KYBERHDL_CACHE and YOWASP_CACHE_DIR to[^\n]*$"
    ):
        CompiledBench(SkidBuffer(8))
