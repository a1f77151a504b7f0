"""What a core does about a flipped bit. ``kyberhdl upsets`` samples them; these are aimed."""

import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from kyberhdl._kem.units.quarantine import Quarantine
from kyberhdl._kem.units.redundancy import HeldTwice
from kyberhdl.kem import Op, Status
from kyberhdl.sim import SimulatedKEM
from kyberhdl.stream import packet
from kyberhdl.testing import from_words, to_words

from ..support.cores import STORE, STORES, cores, exchange, flipped, simulated, store_contents
from ..support.pools import POOL

with_units = cores(["fast", "compact", "turbo"])


def flip(kem, name, bit=0):
    kem.bench.restore({name: kem.bench.state()[name] ^ 1 << bit})


def ending(kem):
    """The status of the command that is under way, and all that it gave at each port."""
    bench = kem.bench
    bench.run("status", patience=kem.core.description.timeout)
    [status], given = bench.moved("status")[0], {}
    for port in ("o", "o_secret"):
        words = bench.moved(port)[0]
        assert [word >> kem.width for word in words] in ([], [0] * (len(words) - 1) + [1])
        given[port] = from_words([word % 2**kem.width for word in words], kem.width)
    return status, given


def assert_erased_until_reset(kem):
    good = exchange(kem.params[0])
    for command in [(Op.ZEROIZE, 0, 0, {}), (Op.KEYGEN, 2, 0, {"i_secret": good.seed})]:
        kem.offer(*command)
        assert ending(kem) == (Status.CORRUPTED, {"o": b"", "o_secret": b""})
    state = kem.bench.state()
    assert not any(any(state[name]) for name in filter(STORES.fullmatch, state))
    kem.reset()
    assert kem.keygen(good.seed, params=kem.params[0]) == good.ek


@cores(["fast", "compact", "turbo", "tiny"])
@pytest.mark.parametrize("byte", [0, 800, -64, -1], ids=["s", "t", "hash", "z"])
def test_a_key_with_a_flipped_bit_is_never_used(core, byte):
    kem = simulated(core)
    good, size = exchange(kem.params[0]), kem.core._profile.word
    for slot in range(kem.key_slots):
        kem.import_key(exchange(kem.params[0], slot).dk, slot=slot)
    word = to_words(good.dk, size)[8 * byte // size]
    state = kem.bench.state()
    for name in filter(STORES.fullmatch, state):
        state[name][store_contents(kem, name).index(word)] ^= 1 << 13
        kem.bench.restore({name: state[name]})
    kem.offer(Op.DECAPS, 2, 0, {"i": good.c})
    assert ending(kem) == (Status.CORRUPTED, {"o": b"", "o_secret": b""})
    assert_erased_until_reset(kem)


def test_damage_during_a_wipe_erases_the_keys_too():
    kem = simulated("compact")
    good = exchange(kem.params[0])
    for slot in range(kem.key_slots):
        kem.keygen(good.seed, params=kem.params[0], slot=slot)
    command = Op.DECAPS, 2, 0, {"i": good.c}
    last_word = kem.command(*command).transfers["o_secret"][-1]
    kem.offer(*command)
    kem.bench.step(last_word + 30)
    assert kem.bench.moved("status")[0] == [Status.OK]  # which does not wait for the wipe
    assert kem.bench.state()["machine.wiper.wiping"]
    flip(kem, "front.resident_0")
    kem.bench.step(kem.core.description.timeout)  # with no command, which would start a wipe itself
    assert not any(kem.bench[STORE])
    assert_erased_until_reset(kem)


def test_an_erased_word_is_not_taken_for_a_word_of_zeros():
    kem = simulated("compact")
    good = exchange(kem.params[0])
    kem.keygen(good.seed, params=kem.params[0])
    words = kem.bench[STORE]
    words[store_contents(kem).index(to_words(good.dk, 32)[-1])] = 0
    kem.bench.restore({STORE: words})
    kem.offer(Op.EXPORT_KEY, 2, 0, {})
    status, given = ending(kem)
    assert status == Status.CORRUPTED and len(given["o_secret"]) < len(good.dk) + 4
    assert good.dk.startswith(given["o_secret"][:-4]) and not any(given["o_secret"][-4:])


@with_units
@pytest.mark.parametrize("lead", [1, 4, 5, 6, 7, 8, 30])
def test_a_flip_of_the_comparison_gives_nothing_of_the_real_key(core, lead):
    """It comes so many cycles before the last word of K would be at its port."""
    kem = simulated(core)
    good = exchange(kem.params[0])
    kem.keygen(good.seed, params=kem.params[0])
    forged = Op.DECAPS, 2, 0, {"i": flipped(good.c, 0)}
    reply = kem.command(*forged)
    kem.offer(*forged)
    kem.bench.step(reply.transfers["o_secret"][-1] - lead - 2)
    flip(kem, "machine.output.different")
    status, given = ending(kem)
    assert status == Status.CORRUPTED
    assert reply.outputs["o_secret"].startswith(given["o_secret"].rstrip(b"\0"))


@with_units
@pytest.mark.parametrize(
    ("name", "bit"),
    [
        ("machine.store.read_outgoing.entry", 4),
        ("machine.store.write_result_words_at", 3),
        ("machine.store.slot_offset", 0),
        ("machine.results.split.beat", 0),
        ("machine.output_reset", 0),
        ("machine.output_run", 2),
        ("machine.input_run", 0),
        ("machine.wiper.slot", 0),
        ("front.resident_0", 0),
        ("front.settled", 0),
    ],
)
def test_a_flip_in_the_control_ends_the_packet_that_has_begun(core, name, bit):
    kem = simulated(core)
    good = exchange(kem.params[0])
    command = Op.KEYGEN, 2, 0, {"i_secret": good.seed}
    first_word = kem.command(*command).transfers["o"][0]
    kem.offer(*command)
    kem.bench.step(first_word + 3)
    flip(kem, name, bit)
    if name == "front.settled":  # which resets the front end, so that it forgets the command
        kem.bench.step(10)
    else:
        status, given = ending(kem)
        assert status == Status.CORRUPTED and 0 < len(given["o"]) < len(good.ek)
        assert good.ek.startswith(given["o"][: -kem.width // 8])
    assert_erased_until_reset(kem)


@pytest.mark.parametrize("name", ["core_1.front.resident_0", "dispatcher.served"])
def test_damage_anywhere_in_a_pool_erases_every_core(name):
    kem = SimulatedKEM(**POOL)
    good = exchange(kem.params[0])
    for slot in range(3):
        kem.keygen(good.seed, slot=slot)
    kem.offer(Op.DECAPS, 2, 0, {"i": good.c})
    kem.bench.step(500)
    flip(kem, name)
    assert ending(kem) == (Status.CORRUPTED, {"o": b"", "o_secret": b""})
    assert_erased_until_reset(kem)


def simulate(dut, bench):
    simulator = Simulator(dut)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


class Registers(wiring.Component):
    """One of each kind."""

    load: In(1)
    damaged: Out(1)

    def __init__(self, *patterns):
        self.guard = HeldTwice(*patterns)
        self.counter, self.word = Signal(4, init=3, name="counter"), Signal(32, name="word")
        self.entry = Signal(30, reset_less=True, name="entry")
        self.stage = Signal(4, reset_less=True, name="stage")
        super().__init__()

    def elaborate(self, platform):
        m, inner = Module(), Module()
        with inner.If(self.load):
            each = (self.counter, self.word, self.entry, self.stage)
            inner.d.sync += [register.eq(register + 1) for register in each]
        m.submodules.inner = self.guard.around(inner)
        m.d.comb += self.damaged.eq(self.guard.damaged)
        return m


@pytest.mark.parametrize(
    ("patterns", "guarded"),
    [((), {"counter", "entry"}), (("e.*", "stage|word"), {"entry", "stage", "word"})],
)
def test_the_chosen_registers_are_held_twice(patterns, guarded):
    found = set()
    for name in ("counter", "word", "entry", "stage"):
        dut = Registers(*patterns)

        async def bench(ctx, dut=dut, name=name):
            for load in (0, 0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 0, 0):
                ctx.set(dut.load, load)
                assert not ctx.get(dut.damaged)
                await ctx.tick()
            ctx.set(getattr(dut, name), ctx.get(getattr(dut, name)) ^ 4)
            ctx.set(dut.load, 1)  # after which the two agree again
            await ctx.tick().repeat(3)
            found.update([name] * ctx.get(dut.damaged))

        simulate(dut, bench)
    assert found == guarded


@pytest.mark.parametrize("cycle", range(11))
def test_the_quarantine_holds_back_the_words_of_the_last_four_cycles(cycle):
    dut, words, given = Quarantine({"o": packet(8), "o_secret": packet(8)}), [1, 2, 3, 4, 261], []

    async def bench(ctx):
        ctx.set(dut.o_secret.ready, 1)
        for n, word in enumerate(words + [0] * 10):
            ctx.set(dut.o_secret_offered.valid, word != 0)
            ctx.set(dut.o_secret_offered.payload.as_value(), word)
            ctx.set(dut.corrupted, n >= cycle)
            shown = ctx.get(dut.o_secret.payload.as_value())
            given.extend([shown] * ctx.get(dut.o_secret.valid))
            assert ctx.get(dut.o_secret.valid) or not shown
            assert not ctx.get(dut.o.valid) and not ctx.get(dut.o.payload.as_value())
            await ctx.tick()
        assert not ctx.get(dut.sending)

    simulate(dut, bench)
    passed = words[: max(0, cycle - 4)]
    assert given == passed + [256] * (0 < len(passed) < len(words))
