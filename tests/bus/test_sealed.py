"""A sealed build: its self test, and what it does about a generator that has failed."""

from functools import cache
from random import Random

import pytest

from kyberhdl.bus import REGISTERS, PacketKEM, WishboneKEM
from kyberhdl.kem import KEM, Op, Status
from kyberhdl.params import ML_KEM_512
from kyberhdl.stream import InDomain
from kyberhdl.testing import to_packet, to_words

from ..support import reference
from ..support.cores import exchange
from ..support.driver import CDriver, dirty
from ..support.leftovers import holders
from ..support.registers import STATUS, Wishbone
from ..support.stand_in import StandIn, StandInPool, key_for, public_for, sealed
from .test_packet import ROUGH, Host, refusal, reply, request

GOOD, OTHER = exchange(ML_KEM_512), exchange(ML_KEM_512, 1)
VERDICT = STATUS["passed"] | STATUS["failed"]


@cache
def block():
    return sealed(WishboneKEM, StandIn())


@cache
def packet_block():
    core = StandInPool(width=8, key_slots=2, single_use_keys=True)
    return sealed(PacketKEM, InDomain(core, domain="core"))


def behind_packets():
    """The hardest case: a pool with narrow ports and single-use keys, on a clock of its own."""
    return Host(packet_block(), clocks={"sync": 100e6, "core": 170e6})


def verdict(cpu):
    return cpu.wait_for("passed", "failed") & VERDICT


def test_nothing_is_served_or_drawn_until_the_core_has_passed_after_each_reset():
    driver = CDriver(cpu := Wishbone(block()))
    assert REGISTERS["features"].unpack(cpu.get("features"))["self_test"]
    for reset in (cpu.bench.reset, lambda: cpu.put("reset", core=1)):
        reset()
        cpu.bench.send("random", to_words(GOOD.seed, 64))
        cpu.put("command", op=Op.ZEROIZE)
        cpu.nap(1000)
        assert cpu.get("status") == STATUS["busy"]
        assert driver.self_test() == "success" and verdict(cpu) == STATUS["passed"]
        assert cpu.wait_for("done") >> 16 == Status.OK
        assert not cpu.bench["key__valid"] and cpu.bench["random__valid"]


@pytest.mark.parametrize("fault", ["a wrong bit", "an early status"])
def test_a_core_that_fails_is_never_served_until_a_reset(fault):
    driver = CDriver(cpu := Wishbone(block()))
    cpu.nap(200)  # m is in, and ek is on its way
    wrong = {"core.tail": cpu.bench["core.tail"] ^ 1} if "bit" in fault else {"core.fuse": 3}
    cpu.bench.restore(wrong)
    assert "wrong answer" in driver.self_test() and verdict(cpu) == STATUS["failed"]
    cpu.bench.restore({"core.damaged": 0})  # so that the answers below are not the core's
    cpu.bench.supply("random", Random(0))
    ek, c = dirty(800, 768)
    assert "damaged" in driver.encaps(None, GOOD.ek, 800, c, 768, None)
    assert "damaged" in driver.keygen(0, None, ek, 800)
    assert "damaged" in driver.decaps(0, GOOD.c, 768, None)
    assert "damaged" in driver.zeroize() and "damaged" in driver.erase(0)
    assert not cpu.bench["key__valid"]
    assert driver.reset() == driver.self_test() == driver.keygen(0, None, ek, 800) == "success"


def test_damage_in_service_changes_the_verdict_and_withdraws_the_key():
    driver = CDriver(cpu := Wishbone(block()))
    assert driver.decaps(0, GOOD.c, 768, None) == "success" and cpu.bench["key__valid"]
    cpu.bench.restore({"core.damaged": 1})
    assert "damaged" in driver.decaps(0, GOOD.c, 768, None)
    assert "wrong answer" in driver.self_test() and verdict(cpu) == STATUS["failed"]
    assert not cpu.bench["key__valid"] and not holders(cpu.bench, key_for({"i": GOOD.c}))


def run_until(bench, name, condition):
    for _ in range(5000):
        bench.step(8)
        if condition(bench[name]):
            return
    raise AssertionError(f"{name} never got there")


@pytest.mark.parametrize("fault", ["a wrong bit", "a failure"])
def test_a_key_that_fails_its_pairwise_check_is_erased_and_never_published(fault):
    cpu = Wishbone(block())
    cpu.wait_for("passed")
    cpu.bench.send("random", to_words(GOOD.seed, 64))
    cpu.put("command", op=Op.KEYGEN, k=2)
    run_until(cpu.bench, "self_tester.pairwise.address", lambda address: address > 110)
    wrong = {"core.tail": cpu.bench["core.tail"] ^ 1} if "bit" in fault else {"core.fuse": 3}
    cpu.bench.restore(wrong)
    status = cpu.wait_for("done", "data_out_valid")
    assert status >> 16 == Status.CORRUPTED and status & VERDICT == STATUS["failed"]
    assert cpu.bench["core.op"] == Op.ZEROIZE
    cpu.bench.restore({"core.damaged": 0})
    assert cpu.run((Op.DECAPS, 2, 0, {"i": GOOD.c})).status == Status.CORRUPTED
    assert not cpu.bench["key__valid"]


@pytest.mark.slow
def test_a_single_use_key_that_comes_out_differently_the_second_time_fails():
    host, buffer = behind_packets(), "self_tester.pairwise.buffer.cells"
    host.bench.send("random", GOOD.seed)
    host.bench.send("s_axis", to_packet(request(Op.KEYGEN), 8))
    host.bench.accept("m_axis", 8)
    host.bench.run("s_axis", patience=100_000)
    host.bench.run("random", patience=100_000)
    run_until(host.bench, "self_tester.pairwise.address", lambda address: address > 900)
    first, *rest = host.bench[buffer]
    host.bench.restore({buffer: [first ^ 1, *rest]})
    host.bench.run("m_axis", patience=100_000)
    assert host.packets("m_axis") == [refusal(Status.CORRUPTED)]
    assert not holders(host.bench, GOOD.seed)


def test_a_generator_that_gives_nothing_is_named_and_zeroize_follows():
    driver = CDriver(cpu := Wishbone(block()))
    driver.nap, [ek] = 5000, dirty(800)
    cpu.bench.send("random", to_words(GOOD.seed[:24], 64))
    assert "gave nothing" in driver.keygen(0, None, ek, 800)
    assert driver.zeroize() == "success" and not holders(cpu.bench, GOOD.seed)
    cpu.bench.send("random", to_words(GOOD.seed, 64))
    assert driver.keygen(0, None, ek, 800) == "success"


def test_behind_packets_and_a_crossing_bad_seeds_are_refused_and_good_ones_used():
    host = behind_packets()
    keygen, encaps = request(Op.KEYGEN), request(Op.ENCAPS, GOOD.ek)
    ek, c = (reply(public_for(op, 8)) for op in (Op.KEYGEN, Op.ENCAPS))
    refused = refusal(Status.BAD_RANDOM)
    seeds, *pairs = zip(
        (bytes(64), keygen, refused),
        (GOOD.m[:24] + GOOD.m[16:24], encaps, refused),
        (GOOD.m, encaps, c),
        (GOOD.m, encaps, refused),
        (GOOD.seed, keygen, ek),
        (GOOD.seed, keygen, refused),
        (OTHER.m, encaps, c),
    )
    for _ in range(2):  # the second time after a reset of the core's own clock domain
        host.bench.send("random", b"".join(seeds), ROUGH)
        host.bench.accept("key", 3)
        host.converse(*zip(*pairs), traffic=ROUGH)
        keys = [key.to_bytes(32, "little") for key in host.bench.moved("key")[0]]
        assert keys == [key_for({"i_secret": m}) for m in (GOOD.m, OTHER.m)]
        assert not holders(host.bench, GOOD.seed, GOOD.m, OTHER.m)
        host.bench.reset(domain="core")
        host.bench.step(300)
        assert not host.bench["self_tester.test.passed"]


@pytest.mark.parametrize("ending", ["zeroize", "reset"])
def test_the_digest_of_the_last_seed_is_erased(ending):
    """Two builds that drew different seeds differ in that digest alone, and then in nothing."""
    drivers = [CDriver(Wishbone(block())) for _ in range(2)]

    def differences():
        first, second = (driver.cpu.bench.state() for driver in drivers)
        return {name for name in first if first[name] != second[name]}

    for driver, seed in zip(drivers, (GOOD.seed, OTHER.seed)):
        driver.cpu.bench.send("random", to_words(seed, 64))
        assert driver.keygen(0, None, *dirty(800), 800) == "success"
        driver.cpu.wait_for("clean")
    assert differences() - {"random__payload"} == {"source.check.remembered"}
    assert [getattr(driver, ending)() for driver in drivers] == 2 * ["success"]
    assert differences() <= {"random__payload"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"single_use_keys": True, "key_slots": 2}, {"ops": {Op.KEYGEN, Op.DECAPS}, "width": 16}],
    ids=["single-use", "client"],
)
def test_a_real_core_passes_and_keeps_its_key_through_a_bad_seed(options):
    core = KEM(ML_KEM_512, profile="compact", **options)
    driver = CDriver(cpu := Wishbone(WishboneKEM(core, secrets="sealed")))
    [ek], slot = dirty(800), core.key_slots - 1
    assert driver.self_test() == "success"
    cpu.bench.send("random", to_words(GOOD.seed + GOOD.seed + bytes(64), core.width))
    assert driver.keygen(slot, None, ek, 800) == "success" and ek.raw == GOOD.ek
    for _ in range(3):  # repeated, stuck and silent
        assert "random generator" in driver.keygen(slot, None, ek, 800)
    key, c = reference.encaps(ML_KEM_512, GOOD.ek, OTHER.m)
    assert driver.decaps(slot, c, 768, None) == "success"
    assert cpu.bench["key__payload"].to_bytes(32, "little") == key

    # An ek with one wrong word does not belong to the key.
    cpu.bench.send("random", to_words(OTHER.seed, core.width))
    cpu.put("command", op=Op.KEYGEN, k=2)
    buffer = "self_tester.pairwise.buffer.cells"
    run_until(cpu.bench, buffer, lambda cells: cells[0] == to_words(OTHER.ek, core.width)[0])
    cpu.bench.restore({buffer: [0, *cpu.bench[buffer][1:]]})
    assert cpu.wait_for("done", "data_out_valid") >> 16 == Status.CORRUPTED
    assert "wrong answer" in driver.self_test()
