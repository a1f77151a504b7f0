"""The C driver on the register blocks."""

from ctypes import addressof, byref, create_string_buffer
from itertools import count, groupby
from random import Random

import pytest

from kyberhdl import __version__
from kyberhdl.bus import REGISTERS, WishboneKEM
from kyberhdl.flow.catalogue import DESIGNS
from kyberhdl.kem import KEM, KEMPool, Op
from kyberhdl.params import ML_KEM_512
from kyberhdl.stream import InDomain
from kyberhdl.testing import to_packet

from ..support import reference
from ..support.cores import exchange, with_coefficient
from ..support.driver import CDriver, Job, command, dirty, library, offset_of, say
from ..support.registers import STATUS, AXI4Lite, Guarded, Wishbone

GOOD, OTHER = exchange(ML_KEM_512), exchange(ML_KEM_512, 1)
slow = pytest.mark.slow
each_bus = pytest.mark.parametrize("bus", [AXI4Lite, Wishbone])


def holds(driver, slot, pair):
    [key] = dirty(32)
    return driver.decaps(slot, pair.c, 768, key) == "success" and key.raw == pair.key


@each_bus
def test_the_driver_exchanges_keys_with_kyber_py(bus):
    driver = CDriver(bus())
    ek, c, key = dirty(800, 768, 32)
    assert driver.keygen(0, GOOD.seed, ek, 800) == "success" and ek.raw == GOOD.ek
    theirs, sent = reference.encaps(ML_KEM_512, ek.raw, bytes(32))
    assert driver.decaps(0, sent, 768, key) == "success" and key.raw == theirs
    assert driver.encaps(GOOD.m, OTHER.ek, 800, c, 768, key) == "success"
    assert key.raw == reference.decaps(ML_KEM_512, OTHER.dk, c.raw)


@pytest.mark.parametrize("shift", range(4))
def test_mapped_registers_with_buffers_at_any_alignment(shift):
    driver = CDriver(Wishbone(), mapped=True)
    memory = create_string_buffer(b"x" * shift + GOOD.m + GOOD.ek + b"x" * 804, shift + 1636)
    m = addressof(memory) + shift
    assert driver.encaps(m, m + 32, 800, m + 832, 768, m + 1600) == "success"
    assert memory.raw == b"x" * shift + GOOD.m + GOOD.ek + GOOD.c + GOOD.key + b"xxxx"


def test_a_word_costs_little_more_than_one_access():
    driver = CDriver(Wishbone())
    driver.nap = 0  # the faster the host, the more changes of STATUS it sees
    ek, c, key, dk = dirty(800, 768, 32, 1632)
    for size, name, *args in [
        (64 + 800, "keygen", 0, GOOD.seed, ek, 800),
        (32 + 800 + 768 + 32, "encaps", GOOD.m, ek, 800, c, 768, key),
        (768 + 32, "decaps", 0, c, 768, key),
        (1632, "export_key", 0, dk, 1632),
        (1632, "import_key", 0, dk, 1632),
    ]:
        driver.accesses.clear()
        assert getattr(driver, name)(*args) == "success"
        runs = groupby(driver.accesses)
        counted = [1 if it[0] == offset_of("status") else len(list(run)) for it, run in runs]
        assert size / 4 < sum(counted) <= 1.2 * size / 4, name


def test_the_self_tests():
    driver = CDriver(Wishbone())
    assert driver.self_test() == "success"
    assert "no key" in driver.decaps(0, GOOD.c, 768, *dirty(32))
    assert driver.import_key(0, GOOD.dk, 1632) == "success"
    assert driver.pairwise_check(0, GOOD.m, GOOD.ek, 800) == "success"
    assert "wrong answer" in driver.pairwise_check(0, GOOD.m, OTHER.ek, 800)
    driver.tamper = lambda offset, word: word ^ (offset == offset_of("secret_out"))
    assert "wrong answer" in driver.self_test()


def test_a_self_test_that_hangs_leaves_no_key():
    driver = CDriver(Wishbone())
    assert driver.import_key(0, GOOD.dk, 1632) == "success"
    driver.loses = lambda offset: offset == offset_of("data_in_last")
    assert "kyberhdl_reset" in driver.self_test()
    driver.loses = lambda offset: False
    assert "no key" in driver.decaps(0, GOOD.c, 768, *dirty(32))


def test_single_use_keys():
    driver = CDriver(AXI4Lite())
    assert driver.self_test() == driver.import_key(1, GOOD.dk, 1632) == "success"
    assert "use the key up" in driver.pairwise_check(1, GOOD.m, GOOD.ek, 800)
    assert holds(driver, 1, GOOD) and not holds(driver, 1, GOOD)
    assert not driver.cpu.errors

    # A core that says so and keeps its keys is broken.
    driver = CDriver(Wishbone())
    driver.tamper = lambda offset, word: word | (offset == offset_of("features"))
    assert "wrong answer" in driver.self_test()


def test_the_self_test_finds_a_bad_slot_and_slots_that_share_memory():
    cpu = Wishbone()
    driver, start, write = CDriver(cpu), REGISTERS["start"], cpu.write

    def aliased(offset, word):
        """Slot 2 is slot 1, but only an erasure shows it."""
        is_in_slot_2 = offset == start.offset and start.unpack(word)["slot"] == 2
        write(offset, word - is_in_slot_2)

    cpu.write = aliased
    assert "no key" in driver.self_test()


def test_the_self_test_gives_every_core_of_a_pool_its_turn():
    """The pool's own tests show that these commands reach every core."""
    driver, three = CDriver(Wishbone()), REGISTERS["features"].pack(cores=3)
    driver.tamper = lambda offset, word: word | three * (offset == offset_of("features"))
    starts, write = [], driver.cpu.write

    def watch(offset, word):
        if (
            offset == offset_of("start")
            and not (fields := REGISTERS["start"].unpack(word))["erase"]
        ):
            starts.append((fields["op"], fields["slot"]))
        write(offset, word)

    driver.cpu.write = watch
    assert driver.self_test() == "success"
    assert starts[1:4] == 3 * [(Op.ENCAPS, 0)]
    key_ops = (Op.KEYGEN, Op.IMPORT_KEY, Op.DECAPS, Op.EXPORT_KEY)
    assert {(op, slot) for op in key_ops for slot in range(3)} <= set(starts)


@slow
def test_the_self_test_finds_any_broken_core_of_a_pool():
    """The last core holds no slot."""
    block = WishboneKEM(KEMPool(ML_KEM_512, profile="tiny", cores=3, key_slots=2))
    for broken in (None, 0, 1, 2):
        driver = CDriver(Wishbone(block))
        driver.nap, state = 3000, driver.cpu.bench.state()
        tables = {
            name: [0] * len(words)
            for name, words in state.items()
            if name.startswith(f"core.core_{broken}.") and not name.endswith(".cells")
            if isinstance(words, list) and len(words) >= 128 and max(words) < 3329
        }
        assert bool(tables) == (broken is not None)
        driver.cpu.bench.restore(tables)
        assert ("wrong answer" if tables else "success") in driver.self_test()


@slow
@pytest.mark.parametrize("design", [name for name in DESIGNS if name.startswith("kem-")])
def test_the_self_test_on_every_core(design):
    cpu = Wishbone(WishboneKEM(DESIGNS[design].with_options(params=ML_KEM_512).create()))
    if "i_mask" in cpu.bench.inputs:
        cpu.bench.supply("i_mask", Random(0))
    driver, built = CDriver(cpu), cpu.core.description
    driver.nap = 1000
    assert driver.self_test() == "success"
    if Op.IMPORT_KEY in built.ops:
        assert driver.import_key(0, GOOD.dk, 1632) == "success" and holds(driver, 0, GOOD)
        assert driver.erase(0) == "success" and not holds(driver, 0, GOOD)
    assert REGISTERS["build"].unpack(driver.state.build)["profile"] == built.profile_number
    features = REGISTERS["features"].unpack(cpu.get("features"))
    assert (features["masked"], features["cores"]) == (built.masked, built.cores)


@slow
def test_the_self_test_on_a_core_with_its_own_clock():
    block = WishboneKEM(InDomain(KEM(ML_KEM_512, profile="tiny", key_slots=2), domain="core"))
    driver = CDriver(Wishbone(block, clocks={"sync": 100e6, "core": 310e6}))
    driver.nap = 1000
    assert driver.self_test() == driver.import_key(1, GOOD.dk, 1632) == "success"
    assert holds(driver, 1, GOOD) and driver.reset() == "success" and not holds(driver, 1, GOOD)


@pytest.mark.parametrize("field", ["major", "minor", "patch"])
def test_a_core_of_another_version_is_refused_by_name(field):
    driver, other = CDriver(Guarded()), REGISTERS["version"].pack(**{field: 1})
    driver.tamper = lambda offset, word: word ^ other * (offset == offset_of("version"))
    assert f"not from kyberhdl {__version__}" in driver.init(*driver.callbacks, None)
    driver.accesses.clear()
    assert driver.zeroize() != "success" and driver.reset() != "success" and not driver.accesses


def test_erasing_a_slot_keeps_the_others():
    driver = CDriver(Wishbone())
    for slot, pair in enumerate((GOOD, OTHER, GOOD)):
        assert driver.import_key(slot, pair.dk, 1632) == "success"
    assert driver.erase(1) == driver.erase(1) == "success" and "a slot" in driver.erase(3)
    assert "no key" in driver.decaps(1, OTHER.c, 768, *dirty(32))
    assert holds(driver, 0, GOOD) and holds(driver, 2, GOOD)


def test_erasing_with_the_secrets_off_the_bus():
    driver = CDriver(Guarded())
    driver.cpu.bench.send("i_secret", to_packet(GOOD.dk, 32))
    assert driver.import_key(2, None, 1632) == driver.erase(2) == "success"
    assert "no key" in driver.export_key(2, None, 1632)


def test_errors():
    driver = CDriver(Wishbone())
    c, key = dirty(768, 32)
    assert "a length" in driver.decaps(0, GOOD.c, 767, key)
    assert "a length" in driver.encaps(GOOD.m, GOOD.ek, 800, c, 1088, key)
    assert "a pointer" in driver.encaps(None, GOOD.ek, 800, c, 768, key)
    assert "a slot" in driver.decaps(3, GOOD.c, 768, key) and key.raw == b"x" * 32
    assert "overlap" in driver.encaps(GOOD.m, GOOD.ek, 800, c, 768, addressof(c) + 740)
    assert "not built" in driver.decaps(0, bytes(1088), 1088, key)
    bad_ek = with_coefficient(GOOD.ek, 1, 3329)
    assert "malformed" in driver.encaps(GOOD.m, bad_ek, 800, c, 768, key)
    assert c.raw + key.raw == bytes(800)
    driver.tamper = lambda offset, word: 0xFFFFFFFF
    assert "no kyberhdl core" in driver.init(*driver.callbacks, None)
    assert "a slot" in driver.zeroize()


def test_the_timeout_grows_with_the_cores_patience():
    driver = CDriver(Wishbone())
    patient = REGISTERS["features"].pack(patience=24)
    driver.tamper = lambda offset, word: patient if offset == offset_of("features") else word
    assert driver.init(*driver.callbacks, None) == "success"
    assert driver.state.max_polls == 2**24


@pytest.mark.parametrize(
    "name",
    [
        "decaps",
        "import_key",
        *(pytest.param(op, marks=slow) for op in ("keygen", "encaps", "export_key")),
    ],
)
def test_a_command_that_is_given_up_never_answers_the_next(name):
    driver = CDriver(Wishbone())
    ek, c, key, dk = dirty(800, 768, 32, 1632)
    args = {
        "keygen": (0, GOOD.seed, ek, 800),
        "encaps": (GOOD.m, GOOD.ek, 800, c, 768, key),
        "decaps": (0, GOOD.c, 768, key),
        "import_key": (0, GOOD.dk, 1632),
        "export_key": (0, dk, 1632),
    }[name]
    assert driver.import_key(0, GOOD.dk, 1632) == driver.import_key(1, OTHER.dk, 1632) == "success"
    driver.accesses.clear()
    before = driver.cpu.bench.state()
    assert getattr(driver, name)(*args) == "success"
    polls = [it for it in driver.accesses if it[0] == offset_of("status") and it[1] is not None]

    # Give up at the first waits, in the middle and at the last: there the core seems to hang.
    for moment in (1, 2, len(polls) // 2, len(polls) - 1):
        driver.cpu.bench.restore(before)
        seen = count()
        driver.tamper = lambda offset, word: (
            STATUS["busy"] if offset == offset_of("status") and next(seen) >= moment else word  # noqa: B023
        )
        driver.state.max_polls = len(polls)
        assert "in time" in getattr(driver, name)(*args)
        driver.tamper, driver.state.max_polls = lambda offset, word: word, 100_000
        driver.cpu.bench.step(10_000)
        [key] = dirty(32)
        result = driver.decaps(1, OTHER.c, 768, key)
        if result == "success":
            assert key.raw == OTHER.key
        else:
            assert "kyberhdl_reset" in result and key.raw == bytes(32)
            assert "not ended" in driver.self_test() and "not ended" in driver.erase(1)
            assert offset_of("reset") not in {offset for offset, _ in driver.accesses}
    assert driver.reset() == driver.import_key(1, OTHER.dk, 1632) == "success"
    assert holds(driver, 1, OTHER)


@pytest.mark.parametrize("register", ["data_out", "secret_out"])
@pytest.mark.parametrize("meddling", ["steals a word", "aborts"])
def test_a_word_that_was_not_served_never_passes_for_data(register, meddling):
    driver, reads = CDriver(Wishbone()), count()

    def tamper(offset, word):
        if offset == offset_of(register) and next(reads) == 5:
            driver.cpu.put("reset", core=1) if meddling == "aborts" else driver.cpu.get(register)
        return word

    driver.tamper = tamper
    c, key = dirty(768, 32)
    expected = "not this command's" if meddling == "aborts" else "refused or lost"
    assert expected in driver.encaps(GOOD.m, GOOD.ek, 800, c, 768, key)
    assert c.raw + key.raw == bytes(800)


def test_a_read_that_is_refused_in_mid_burst_never_passes_for_data():
    """The counts all come out right, so only FAULT tells."""
    driver, reads = CDriver(Wishbone()), count()
    assert driver.import_key(0, GOOD.dk, 1632) == "success"
    driver.tamper = lambda offset, word: (
        driver.cpu.get("command")
        if offset == offset_of("secret_out") and next(reads) == 3
        else word
    )
    assert "refused or lost" in driver.decaps(0, GOOD.c, 768, *dirty(32))


@pytest.mark.parametrize("register", ["start", "secret_in_last", "data_in_last"])
def test_a_lost_write_is_noticed_at_once(register):
    driver = CDriver(Wishbone())
    driver.state.max_polls, driver.loses = 5000, lambda offset: offset == offset_of(register)
    assert "refused or lost" in driver.encaps(GOOD.m, GOOD.ek, 800, *dirty(768), 768, *dirty(32))


def test_a_reset_that_was_lost_is_no_success():
    driver = CDriver(Guarded())
    driver.loses = lambda offset: offset == offset_of("reset")
    assert "refused or lost" in driver.reset()


def test_a_call_that_never_returned_holds_up_no_other_once_its_command_has_ended():
    driver = CDriver(Guarded())
    ticket = REGISTERS["claim"].unpack(driver.cpu.get("claim"))["ticket"]
    driver.cpu.put("start", op=Op.ZEROIZE, ticket=ticket)
    assert "not ended" in driver.export_key(0, None, 1632)
    driver.cpu.wait_for("done")
    assert "no key" in driver.export_key(0, None, 1632)


def serve_interrupts(driver, job):
    """Gives the job's result."""
    for _ in range(40):
        driver.cpu.bench.run(until="irq", patience=20_000)
        if "still running" not in (result := say("resume", byref(job))):
            driver.cpu.bench.step(2)
            assert not driver.cpu.bench["irq"]
            return result
        driver.cpu.bench.step(2)
    raise AssertionError("the interrupt never rests")


@each_bus
def test_commands_that_finish_from_the_interrupt(bus):
    driver, job = CDriver(bus()), Job()
    c, key = dirty(768, 32)
    encaps = command("encaps", GOOD.m, GOOD.ek, 800, c, 768, key)
    assert "still running" in driver.start(byref(job), encaps)
    assert "not ended" in driver.start(byref(job), encaps)
    assert serve_interrupts(driver, job) == "success" and c.raw + key.raw == GOOD.c + GOOD.key
    assert job.result == 0 and say("resume", byref(job)) == "success"

    assert "still running" in driver.start(byref(job), command("decaps", 0, c, 768, key))
    assert "no key" in serve_interrupts(driver, job) and key.raw == bytes(32)


def test_an_abandoned_job_does_not_take_the_next_ones_answer():
    driver, abandoned, job = CDriver(Wishbone()), Job(), Job()
    first, second = dirty(800, 800)
    driver.start(byref(abandoned), command("keygen", 0, GOOD.seed, first, 800))
    say("resume", byref(abandoned))
    assert driver.reset() == "success"
    driver.start(byref(job), command("keygen", 0, OTHER.seed, second, 800))
    assert "not this command's" in say("resume", byref(abandoned))
    while "still running" in say("resume", byref(job)):
        driver.cpu.bench.step(100)
    assert (first.raw, second.raw) == (b"x" * 800, OTHER.ek)


def test_a_job_keeps_the_core_until_its_handler_has_ended_it():
    driver, job = CDriver(Guarded()), Job()
    assert "still running" in driver.start(byref(job), command("zeroize"))
    driver.cpu.wait_for("done")
    assert "not ended" in driver.zeroize()
    assert serve_interrupts(driver, job) == driver.zeroize() == "success"
    # Its old success must not stand for a command that never started.
    assert "a slot" in driver.start(byref(job), command("export_key", 9, None, 1632))
    assert "a slot" in say("resume", byref(job))


def test_the_manuals_example():
    driver = CDriver(Wishbone())
    [ek] = dirty(800)
    assert library().make_key(byref(driver.state), GOOD.seed, GOOD.m, ek) == 0
    assert ek.raw == GOOD.ek and holds(driver, 0, GOOD)
