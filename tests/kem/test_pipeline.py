"""``PipelinedEncaps``: its protocol around a stand-in for the line, and then the whole core."""

from functools import cache
from itertools import pairwise
from random import Random
from xml.etree import ElementTree

import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import flipped

from kyberhdl import model
from kyberhdl._benchmark.timeline import draw, timelines
from kyberhdl._kem.profiles import pipeline
from kyberhdl._kem.profiles.pipeline.line import VERDICT
from kyberhdl._protocol import INPUTS, OUTPUTS, REFUSAL
from kyberhdl.bus import PacketKEM, encode_request
from kyberhdl.kem import KeySink, Op, PipelinedEncaps, RandomSource, Status
from kyberhdl.params import KYBER_768, ML_KEM_512, ML_KEM_768, ML_KEM_1024, N, Q
from kyberhdl.sim import SimulatedKEM, Traffic
from kyberhdl.stream import (
    FIFO,
    Constant,
    Frame,
    InDomain,
    Join,
    Unframe,
    chain,
    stream_in,
    stream_out,
)
from kyberhdl.testing import FULL_SPEED, CompiledBench, from_words, run_streams, to_packet, to_words

from ..support import reference
from ..support.contract import Contract, PacketHost, PortHost, abuse
from ..support.cores import long_entries, with_coefficient
from ..support.leftovers import holders, nothing_shown_while_idle
from ..support.program import kyberhdl
from .test_taint import leaks, netlist, readers_of

slow = pytest.mark.slow
ROUGH = Traffic(gaps=0.2, stalls=0.4, seed=4)
PORTS = ("cmd", "i_secret", "i", "o", "o_secret", "status")
ZEROIZE = Op.ZEROIZE, 0, 0, {}
IN_FLIGHT, WIPE = 8, 261  # as the manual has them


def random_ek(params, rng):
    return model.byte_encode(rng.choices(range(Q), k=N * params.k), 12) + rng.randbytes(32)


def unlucky_ek(params, rng, entries=1):
    """Its matrix has at least so many entries that need a fourth block."""
    while len(long_entries(params, rho := rng.randbytes(32))) < entries:
        pass
    return random_ek(params, rng)[:-32] + rho


def encaps(params, rng, ek=None):
    return (
        Op.ENCAPS,
        params.k,
        0,
        {"i_secret": rng.randbytes(32), "i": ek or random_ek(params, rng)},
    )


def bad_requests(params, rng, *, reduced=False):
    """One of every kind. With ``reduced``, none has a coefficient that is out of range."""
    op, k, slot, good = encaps(params, rng)
    m, ek = good.values()
    changes = [
        {"i_secret": each} for each in (m[:8], m[:-8], m + m[:8], 2 * m, REFUSAL, 2 * REFUSAL)
    ]
    changes += [{"i": each} for each in (ek[:8], ek[:-40], ek[:-8], ek + ek[:8], 2 * ek)]
    if not reduced:
        places = 0, rng.randrange(N * k), N * k - 1
        changes += [{"i": with_coefficient(ek, n, rng.choice([Q, 4095]))} for n in places]
        changes.append({"i": with_coefficient(ek, 5, Q)[:-8]})
    return [(op, k, slot, good | change) for change in changes] + [
        (op, k ^ 1, slot, good),
        (Op.KEYGEN, k, slot, {"i_secret": 2 * m}),
        (Op.DECAPS, k, slot, {"i": ek}),
        (Op.EXPORT_KEY, k, slot, {}),
        (7, k, slot, {}),
        ZEROIZE,
    ]


def among_good(params, rng, bad):
    return [each for command in bad for each in (command, encaps(params, rng))]


def check(kem, commands, traffic=FULL_SPEED, contract=Contract):
    """Run ``commands`` back to back. Gives the cycles from each status to the next."""
    replies = PortHost(kem).run_together(commands, traffic)
    expected = [contract(kem.core).answer(*command) for command in commands]
    assert [reply.status for reply in replies] == [status for status, _ in expected]
    assert [n for n, reply in enumerate(replies) if reply.outputs != expected[n][1]] == []
    return [later - end for end, later in pairwise(kem.bench.moved("status")[1])]


class EchoingLine(pipeline.Line):
    """It checks the lengths, and gives ek as c and m as K."""

    def elaborate(self, platform):
        m, width = Module(), len(self.m.payload.data)
        m.submodules.checks = checks = Join(VERDICT)
        m.submodules.reduced = reduced = Constant(1, 1)
        for name, o, size in ("m", self.key, 32), ("ek", self.c, self.params.ek_bytes):
            unframe, frame = (
                Unframe(width=width, length=size),
                Frame(width=width, length=size, keep=False),
            )
            blocks = {
                f"{name}_0": unframe,
                f"{name}_1": FIFO(width, depth=2048),
                f"{name}_2": frame,
            }
            chain(m, (flipped(getattr(self, name)), flipped(o)), **blocks)
            wiring.connect(m, unframe.fits, getattr(checks.i, f"{name}_fits"))
        wiring.connect(m, reduced.o, checks.i.reduced)
        wiring.connect(m, checks.o, flipped(self.verdict))
        return m


class Echo(PipelinedEncaps):
    def elaborate(self, platform):
        return pipeline.assemble(self, EchoingLine(self._plan()))


class EchoContract(Contract):
    def _compute(self, op, params, slot, i, i_secret):
        return {"o": i, "o_secret": i_secret}


ECHO = Echo(ML_KEM_512, width=32)


@pytest.mark.parametrize("traffic", [FULL_SPEED, ROUGH])
def test_around_a_stand_in_each_bad_request_gets_its_status_in_its_turn(traffic):
    kem, rng = SimulatedKEM.from_core(ECHO), Random(0)
    commands = among_good(ML_KEM_512, rng, bad_requests(ML_KEM_512, rng, reduced=True))
    with nothing_shown_while_idle(kem.bench, ("o", 32), ("o_secret", 32)):
        check(kem, commands, traffic, EchoContract)


def test_around_a_stand_in_the_wipe_follows_the_last_status_and_comes_before_that_of_zeroize():
    kem, rng = SimulatedKEM.from_core(ECHO), Random(0)
    bench, start = kem.bench, kem.bench.cycle
    commands = [encaps(ML_KEM_512, rng), encaps(ML_KEM_512, rng), ZEROIZE, encaps(ML_KEM_512, rng)]
    with bench.record(["entrance.left"]) as traces:
        check(kem, commands, contract=EchoContract)
    [left] = traces.values()
    wiping = [start + n for n, (now, then) in enumerate(pairwise(left)) if (now - then) % 512 == 1]
    _, before, zeroized, last = bench.moved("status")[1]
    assert sum(before < n < zeroized for n in wiping) == sum(last < n for n in wiping) == WIPE - 1
    assert len(wiping) == 2 * (WIPE - 1) and bench.moved("cmd")[1][-1] > wiping[WIPE - 2]


class Hidden(wiring.Component):
    """A core in a clock domain of its own, between a ``RandomSource`` and a ``KeySink``."""

    def __init__(self):
        self.core = InDomain(ECHO, domain="core")
        ports = {name: ECHO.signature.members[name] for name in ("cmd", "i", "o", "status")}
        super().__init__(ports | {"random": stream_in(32), "key": stream_out(256)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.core = core = self.core
        m.submodules.source = source = RandomSource(width=32)
        m.submodules.sink = sink = KeySink(width=32)
        source.attach(m, core)
        sink.attach(m, core)
        for name in ("cmd", "i", "o", "status"):
            wiring.connect(m, flipped(getattr(self, name)), getattr(core, name))
        wiring.connect(m, flipped(self.random), source.i)
        wiring.connect(m, sink.o, flipped(self.key))
        return m


def test_around_a_stand_in_the_attachments_follow_eight_commands_at_once():
    bench, rng = CompiledBench(Hidden(), clocks={"sync": 100e6, "core": 130e6}), Random(0)
    seeds, ek = [rng.randbytes(32) for _ in range(10)], random_ek(ML_KEM_512, rng)
    bench.send("cmd", [{"op": Op.ENCAPS, "k": 2}] * 10)
    bench.step(1000)
    assert len(bench.moved("cmd")[0]) == IN_FLIGHT
    bench.send("random", to_words(b"".join(seeds), 32))
    bench.send("i", 10 * to_packet(ek, 32))
    for port, count in ("o", 2000), ("key", 10), ("status", 10):
        bench.accept(port, count)
    bench.run("o", "key", "status")
    assert from_words(bench.moved("key")[0], 256) == b"".join(seeds)
    assert bench.moved("status")[0] == [Status.OK] * 10


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"params": KYBER_768}, "params must be ML-KEM for kem-pipeline"),
        ({"params": [ML_KEM_512, ML_KEM_768]}, "params must be one set for kem-pipeline"),
        ({"width": 24}, "width must be one of 8, 16, 32, 64"),
    ],
)
def test_a_wrong_option_is_named(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        PipelinedEncaps(**options)


def test_the_real_line_gives_kyber_pys_answers_around_a_bad_key():
    """In Amaranth's simulator. The tests below compile a core, which takes a minute."""
    rng = Random(0)
    given = [encaps(ML_KEM_512, rng)[-1] for _ in range(3)]
    given[1]["i"] = with_coefficient(given[1]["i"], 300, Q)
    inputs = {port: [w for each in given for w in to_packet(each[port], 64)] for port in INPUTS}
    inputs["cmd"] = [{"op": Op.ENCAPS, "k": 2}] * 3
    dut = PipelinedEncaps(ML_KEM_512)
    run = run_streams(dut, inputs, {"o": 2 * 96, "o_secret": 2 * 4, "status": 3}, linger=0)
    answers = [reference.encaps(ML_KEM_512, each["i"], each["i_secret"]) for each in given[::2]]
    for port, packets in zip(("o_secret", "o"), zip(*answers)):
        assert from_words(run[port], 64) == b"".join(packets)
    assert run["status"] == [Status.OK, Status.BAD_KEY, Status.OK]
    assert run.interval(o="status") == dut.interval


@cache
def core(params, width):
    return PipelinedEncaps(params, width=width)


def simulated(params=ML_KEM_512, width=64):
    return SimulatedKEM.from_core(core(params, width))


def every_size(test):
    sizes = [(ML_KEM_512, 64), (ML_KEM_768, 64), (ML_KEM_1024, 64), (ML_KEM_1024, 8)]
    return slow(pytest.mark.parametrize(("params", "width"), sizes, ids=str)(test))


@every_size
def test_a_steady_stream_runs_at_the_pace_of_the_busiest_stage(params, width):
    kem, rng = simulated(params, width), Random(0)
    gaps = check(kem, [encaps(params, rng) for _ in range(24)])[4:]
    assert kem.core.interval <= sum(gaps) / len(gaps) <= 1.05 * kem.core.interval
    assert params != ML_KEM_768 or set(gaps) == {256}


@every_size
def test_bad_requests_do_not_harm_their_neighbours(params, width):
    kem, rng = simulated(params, width), Random(1)
    with nothing_shown_while_idle(kem.bench, ("o", width), ("o_secret", width)):
        check(kem, among_good(params, rng, bad_requests(params, rng)), ROUGH)


@every_size
def test_a_run_of_keys_that_all_need_a_fourth_block(params, width):
    rng = Random(2)
    keys = [unlucky_ek(params, rng, 1 + (n == 5)) for n in range(12)]
    check(simulated(params, width), [encaps(params, rng, ek) for ek in keys])


@slow
@pytest.mark.parametrize("port", [*OUTPUTS, "status"])
def test_a_host_that_stops_reading_loses_nothing(port):
    kem, rng = simulated(), Random(3)
    commands, bench = [encaps(ML_KEM_512, rng) for _ in range(11)], kem.bench
    PortHost(kem).offer_together(commands, FULL_SPEED)
    bench.accept(port, 0)
    bench.step(3000)
    assert len(bench.moved("cmd")[0]) == IN_FLIGHT
    stopped = bench.state()
    bench.step(10)
    assert bench.state() == stopped  # so it would wait for ever

    bench.accept(port, 11 * {"o": 96, "o_secret": 4, "status": 1}[port])
    bench.run("status")
    answers = [reference.encaps(ML_KEM_512, each["i"], each["i_secret"]) for *_, each in commands]
    for name, packets in zip(("o_secret", "o"), zip(*answers)):
        assert from_words([w % 2**64 for w in bench.moved(name)[0]], 64) == b"".join(packets)
    assert bench.moved("status")[0] == [Status.OK] * 11


def with_other_secrets(params, number):
    """The same keys, good and bad, with an m that depends on ``number``."""
    rng, own = Random(4), Random(number)
    keys = [random_ek(params, rng) for _ in range(7)]
    keys[2], keys[3] = with_coefficient(keys[2], 9, Q), unlucky_ek(params, rng)
    return [encaps(params, own, ek) for ek in keys]


def differences(first, second):
    a, b = first.bench.state(), second.bench.state()
    return {name for name in a if a[name] != b[name]}


@every_size
def test_no_m_steers_the_timing_or_outlasts_the_wipe(params, width):
    pair = [simulated(params, width) for _ in range(2)]
    for number, kem in enumerate(pair):
        check(kem, with_other_secrets(params, number), ROUGH)
        assert kem.bench.cycle - 1 - kem.bench.moved("status")[1][-1] == WIPE + 1
    for port in PORTS:
        assert pair[0].bench.moved(port)[1] == pair[1].bench.moved(port)[1]
    assert differences(*pair) == set()


@slow
@pytest.mark.parametrize("cycles", [12, 290, 700, 1500])
def test_a_reset_among_several_commands_leaves_no_secret(cycles):
    pair = [simulated() for _ in range(2)]
    for number, kem in enumerate(pair):
        PortHost(kem).offer_together(with_other_secrets(ML_KEM_512, number), FULL_SPEED)
        kem.bench.step(cycles)
    assert differences(*pair)
    for kem in pair:
        kem.reset()
    assert differences(*pair) == set()
    check(pair[0], [encaps(ML_KEM_512, Random(cycles))])


@slow
def test_the_status_of_zeroize_waits_until_the_secrets_before_it_are_gone():
    kem = simulated()
    first = encaps(ML_KEM_512, Random(5))
    m, ek = first[-1].values()
    secrets = m, *model.hash_g(m + model.hash_h(ek))
    PortHost(kem).offer_together([first, ZEROIZE], FULL_SPEED)
    for is_wiped in (False, True):
        kem.bench.accept("status", 1)
        kem.bench.run("status")
        assert (not holders(kem.bench, *secrets)) == is_wiped


@slow
def test_it_keeps_the_cores_contract_for_any_host():
    assert {Status.OK, Status.BAD_COMMAND} <= set(abuse(lambda: PortHost(simulated()), 30))


@slow
def test_its_timeline_shows_commands_overlapping():
    [timeline] = timelines(simulated())
    assert timeline.rows["matrix rows"].count(2) == 2 * 64
    assert max(len(set(cycle) - {0}) for cycle in zip(*timeline.rows.values())) >= 4
    assert "H(ek)" in ElementTree.fromstring(draw([("encaps", timeline)])).itertext()


@slow
def test_no_wire_leads_from_m_to_a_handshake_or_an_address(tmp_path):
    """Only a status depends on the words at ``i_secret``: whether they were a refusal."""
    top = netlist(PipelinedEncaps(ML_KEM_512), tmp_path)
    readers = readers_of(top)
    assert leaks(top, readers, []) == ["status__payload"]
    assert leaks(top, readers, ["entrance.is_refusal"]) == []


@every_size
def test_nists_cases(vectors, params, width):
    words = f"check --design kem-pipeline --params {params} --set width={width} --json"
    found = kyberhdl(words, vectors / "acvp" / "encapdecap.json").json
    assert (found["passed"], found["failed"]) == (25 + 10, 0)


@slow
def test_behind_packets_200_random_keys_take_at_most_280_cycles_each():
    host, rng = PacketHost(PacketKEM(PipelinedEncaps())), Random(6)
    given = [encaps(ML_KEM_768, rng)[-1].values() for _ in range(200)]
    start = host.bench.cycle
    replies = host.run_together(
        [(encode_request(Op.ENCAPS, 3) + m + ek,) for m, ek in given], FULL_SPEED
    )
    answers = [reference.encaps(ML_KEM_768, ek, m) for m, ek in given]
    assert [reply.outputs["body"] for reply in replies] == [c + key for key, c in answers]
    each, steady = (host.ends[-1] - start) / 200, (host.ends[-1] - host.ends[0]) / 199
    print(f"cycles a key: {each:.1f} from the reset on, {steady:.1f} from reply to reply")
    assert each <= 280


@slow
def test_10_000_commands_agree_with_kyber_py():
    kem, rng = simulated(ML_KEM_768), Random(7)
    for batch in range(20):
        commands = bad_requests(ML_KEM_768, rng)
        commands += [encaps(ML_KEM_768, rng) for _ in range(480 - len(commands))]
        rng.shuffle(commands)
        run = [encaps(ML_KEM_768, rng, unlucky_ek(ML_KEM_768, rng)) for _ in range(20)]
        paces = FULL_SPEED, Traffic(0.2, 0.3, batch), Traffic(0.5, 0, batch), Traffic(0, 0.6, batch)
        check(kem, commands[:240] + run + commands[240:], paces[batch % 4])
