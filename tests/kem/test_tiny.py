"""What only the tiny core has. The tests that every core shares run on it too."""

from dataclasses import replace
from functools import cache
from random import Random
from types import SimpleNamespace

import pytest

from kyberhdl import model
from kyberhdl._kem.profiles.tiny import TINY
from kyberhdl._kem.profiles.tiny.engine import Engine
from kyberhdl._kem.profiles.tiny.instructions import WORD, translate
from kyberhdl._kem.profiles.tiny.tasks import FIRST_SUM, SECOND_SUM, VECTOR, Task
from kyberhdl._kem.program.addresses import AddressMap
from kyberhdl._kem.program.checks import ProgramError
from kyberhdl._kem.program.programs import program
from kyberhdl._kem.program.steps import Compare, Step
from kyberhdl._parts.keccak import in_ram
from kyberhdl.flow._synthesis import area
from kyberhdl.kem import KEM, Op, Status
from kyberhdl.params import ML_KEM_512, ML_KEM_768, N, Q
from kyberhdl.reduce import REDUCERS
from kyberhdl.sim import SimulatedKEM, Traffic
from kyberhdl.testing import EXTREME_POLYNOMIALS, CompiledBench, to_words

from ..support.cores import STORE, exchange, exchange_from, flipped, seed_with, simulated
from .test_defences import ending, flip

WIDTHS = (1, 4, 5, 6, 10, 11, 12)
NOTHING_LEAVES = Status.CORRUPTED, {"o": b"", "o_secret": b""}


class EngineBench:
    """The engine alone, a task at a time."""

    def __init__(self, reducer):
        arithmetic = {"reducer": reducer, "multiplier": "dsp"}
        plan = SimpleNamespace(word=WORD, largest_k=2, memory="auto", arithmetic=arithmetic)
        self.bench = CompiledBench(Engine(plan, d_in=WIDTHS, d_out=WIDTHS))

    def do(self, task, slot, d=0, data=b""):
        bench = self.bench
        bench["task"], bench["slot"], bench["d"], bench["start"] = task, slot, d, 1
        bench.step()
        bench["start"] = 0
        bench.send("i", to_words(data, WORD), Traffic(gaps=0.5))
        bench.accept("o", N * d // WORD)
        while bench["busy"]:
            bench.step(100)
        bench.step(2)
        return b"".join(word.to_bytes(WORD // 8, "little") for word in bench.moved("o")[0])

    def load(self, slot, values, d=12, task=Task.LOAD):
        self.do(task, slot, d, model.byte_encode(values, d))

    def give(self, slot, d=12):
        return model.byte_decode(self.do(Task.UNLOAD, slot, d), d)


engine_with = cache(EngineBench)
every_reducer = pytest.mark.parametrize(
    "reducer",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "barrett")) for name in REDUCERS],
)


def covering(limit):
    """Polynomials that hold every value below ``limit``."""
    return [[(start + n) % limit for n in range(N)] for start in range(0, limit, N)]


@every_reducer
@pytest.mark.parametrize("d", [1, 4, 5, 10, 11])
def test_compress_and_decompress_of_every_value(reducer, d):
    engine = engine_with(reducer)
    for values in covering(Q):
        engine.load(VECTOR, values)
        assert engine.give(VECTOR, d) == model.compress(values, d)
    for values in covering(2**d):
        engine.load(VECTOR, values, d)
        assert engine.give(VECTOR) == model.decompress(values, d)


@every_reducer
@pytest.mark.parametrize("eta", [2, 3])
def test_noise_of_every_value(reducer, eta):
    engine, [values] = engine_with(reducer), covering(4**eta)
    engine.load(VECTOR, values, 2 * eta, Task.LOAD_NOISE)
    assert engine.give(VECTOR) == model.sample_poly_cbd(model.byte_encode(values, 2 * eta), eta)


@every_reducer
def test_a_product_of_extreme_polynomials(reducer):
    engine, rng = engine_with(reducer), Random(0)
    for f in EXTREME_POLYNOMIALS:
        g, e = (list(rng.choice(EXTREME_POLYNOMIALS)) for _ in range(2))
        engine.load(VECTOR, f)
        engine.do(Task.NTT, VECTOR)
        assert engine.give(VECTOR) == model.ntt(f)
        engine.load(VECTOR, g, task=Task.FIRST_PRODUCT)
        engine.do(Task.FOLD, SECOND_SUM)
        engine.load(SECOND_SUM, e)
        engine.do(Task.INVERSE_NTT, FIRST_SUM)
        engine.do(Task.SUBTRACT_TWISTED, FIRST_SUM)
        product = model.inverse_ntt(model.multiply_ntts(model.ntt(f), g))
        assert engine.give(SECOND_SUM) == model.subtract(e, product)


def test_an_operation_takes_at_most_110_000_cycles_and_a_fourth_block_1_200_more():
    kem = simulated("tiny")

    def cycles(seed):
        good = exchange_from(ML_KEM_768, seed, bytes(32))
        calls = [
            lambda: kem.keygen(seed, params=ML_KEM_768) == good.ek,
            lambda: kem.encaps(good.ek, good.m) == (good.key, good.c),
            lambda: kem.decaps(good.c) == good.key,
        ]
        return [kem.cycles for call in calls if call()]

    usual = cycles(seed_with(ML_KEM_768, lambda long: not long))
    unlucky = cycles(seed_with(ML_KEM_768, lambda long: len(long) == 1))
    assert len(usual) == len(unlucky) == 3
    assert max(usual) <= 110_000
    assert all(0 < more - fewer <= 1_200 for fewer, more in zip(usual, unlucky))


def in_keygen(cycles):
    kem = simulated("tiny")
    kem.offer(Op.KEYGEN, 2, 0, {"i_secret": exchange(ML_KEM_512).seed})
    kem.bench.step(cycles)
    return kem


@pytest.mark.parametrize(
    ("table", "entry", "bit"),
    [
        ("instructions.words", 0, 8),
        ("engine.constants.words", 256 + 128, 0),
        # The move that replaces lane 0. Without it, the start of d would leave as that of ρ.
        ("sponge.state.moves", len(in_ram._OPENING) + 2, in_ram._MOVE["writes"].offset),
    ],
)
def test_a_flipped_bit_in_a_table_is_found_before_a_word_leaves(table, entry, bit):
    kem, name = in_keygen(0), f"machine.processor.{table}"
    words = kem.bench[name]
    words[entry] ^= 1 << bit
    kem.bench.restore({name: words})
    assert ending(kem) == NOTHING_LEAVES


def test_a_flip_in_the_control_is_found_in_time():
    """Within the four cycles for which a word waits in quarantine; a move's flip, within six."""
    names = {
        "": "address word_index moving final has_read different secret hash_ended busy",
        "widen.shifter.": "offset o__valid",
        "narrow.shifter.": "offset runs_short ending o__valid",
        "sponge.": "cmd__ready index in_rate squeezing part padded walked place i__valid o__valid",
        "sponge.state.": "clearing permuting count port__addr index from_table table__data",
        "sponge.state.lanes.": "reading writing ram.was_reset",
        "engine.": "busy late issuing index half span occupied constants.port__data",
        "engine.packer.": "offset o__valid",
    }
    kem = in_keygen(500)  # in G
    before, missed = kem.bench.state(), []
    registers = {name: value for name, value in before.items() if isinstance(value, int)}
    for name in (f"{path}{end}" for path, ends in names.items() for end in ends.split()):
        kem.bench.restore(registers)
        assert not kem.bench["front.corrupted"]
        flip(kem, f"machine.processor.{name}")
        kem.bench.step(6 if name.endswith(("table__data", "reading")) else 4)
        missed += [name] * (not kem.bench["front.corrupted"])
    assert missed == []


@pytest.mark.parametrize("damaged", ["the verdict", "the key"])
def test_a_flip_just_before_the_choice_of_key_gives_no_key(damaged):
    kem, good = simulated("tiny"), exchange(ML_KEM_512)
    kem.keygen(good.seed, params=ML_KEM_512)
    forged = Op.DECAPS, 2, 0, {"i": flipped(good.c, 0)}
    first_word = kem.command(*forged).transfers["o_secret"][0]
    kem.offer(*forged)
    kem.bench.step(first_word - 700)
    if damaged == "the verdict":
        flip(kem, "machine.processor.different")
    else:  # the choice writes K back, and must not give it a right parity again
        words = kem.bench[STORE]
        words[2 * 16] ^= 1
        kem.bench.restore({STORE: words})
    assert ending(kem) == NOTHING_LEAVES


def test_a_step_that_it_cannot_run_is_refused():
    decaps = program(Op.DECAPS, ML_KEM_512)
    addresses, [compare] = AddressMap([decaps]), decaps.of(Compare)
    reordered = Compare(compare.expected[::-1])
    for wrong, complaint in (reordered, "must expect the results"), (Step(), "cannot run a Step"):
        steps = [wrong if step is compare else step for step in decaps.steps]
        with pytest.raises(ProgramError, match=complaint):
            translate(replace(decaps, steps=steps), addresses)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "ops"),
    [
        (16, {Op.ENCAPS}),
        (32, {Op.KEYGEN, Op.DECAPS}),
        (64, {Op.IMPORT_KEY, Op.EXPORT_KEY}),
        (8, {Op.ZEROIZE}),
    ],
)
def test_other_widths_with_some_of_the_ops(width, ops):
    good, rough = exchange(ML_KEM_512), Traffic(gaps=0.3, stalls=0.5)
    kem = SimulatedKEM(ML_KEM_512, profile=TINY, width=width, ops=ops, traffic=rough)
    if Op.ENCAPS in ops:
        assert kem.encaps(good.ek, good.m) == (good.key, good.c)
    if Op.KEYGEN in ops:
        assert (kem.keygen(good.seed), kem.decaps(good.c)) == (good.ek, good.key)
    if Op.IMPORT_KEY in ops:
        kem.import_key(good.dk)
        assert kem.export_key() == good.dk
    kem.zeroize()
    state = kem.bench.state()
    assert {word for name in state if name.endswith(".cells") for word in state[name]} == {0}


@pytest.mark.slow
def test_it_leaves_room_on_a_up5k(tmp_path):
    used = area(KEM(ML_KEM_768, profile=TINY, width=8), "ice40", tmp_path)
    assert (used["spram"], used["dsp"]) == (2, 1)  # the parity bits take the second SPRAM
    assert used["lut4"] <= 2_970 and used["ebr"] <= 16  # of 5,280 and 30
