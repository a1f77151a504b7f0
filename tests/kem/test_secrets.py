"""Secrets steer no timing, and do not outlast their command."""

import re
from itertools import pairwise
from random import Random

import pytest

from kyberhdl import model
from kyberhdl.kem import Op, Status
from kyberhdl.sim import Traffic
from kyberhdl.testing import to_words

from ..support.cores import (
    STORES,
    differences,
    every_core,
    every_quick_core,
    exchange,
    flipped,
    sampled_or_swept,
    simulated,
    store_contents,
    sweep,
    swept_sets,
    with_coefficient,
    with_same_rho,
)
from ..support.shares import store_words
from ..support.states import copy_state

ROUGH = Traffic(gaps=0.2, stalls=0.3, seed=4)
PIPELINED, ENGINES = {"turbo", "fast"}, {"compact", "masked"}
WITH_UNITS = PIPELINED | ENGINES
EVERY = WITH_UNITS | {"tiny"}

# What no secret may reach, by the ends of its names. Each end comes with the cores that must have
# it, so that a rename cannot drop a signal from the comparison unnoticed. First the handshakes,
# memory ports, steps and addresses, some of which have no reset.
ADDRESS_NAMES = {
    **dict.fromkeys(["__valid", "__ready", "write__addr", "read__addr", "write__en"], EVERY),
    **dict.fromkeys([r"\.r_en", r"\.sweep"], EVERY),
    **dict.fromkeys([r"\.entry", r"\.w_addr"], WITH_UNITS),
    r"\.cmd__payload": ENGINES,
    r"\.just_read": {"fast"},
    r"\.current_row\.(spare|o__payload)": {"turbo"},  # entries of a table
    **{rf"\.store\.write_\w+_{end}": WITH_UNITS for end in ("at", "final")},
    r"\.store\.read_\w+_chunk": WITH_UNITS,
    **{
        rf"\.store\.read_\w+_{end}": WITH_UNITS - {"turbo"}
        for end in ("after", "unplaced", "final", "writer")
    },
    **{
        rf"\.store\.read_(outgoing|message|\w+_words)_{e}": {"turbo"} for e in ("run", "is_written")
    },
    **dict.fromkeys([r"\.store\.swept", r"\.store\.sweeps"], WITH_UNITS),
}
CONTROL_NAMES = ADDRESS_NAMES | {
    # A round's number has the name of the port that it drives, in the table of round constants.
    **{
        rf"\.sponge\.{name}": PIPELINED
        for name in ("advance", "load", "adding", "squeezing", "port__addr")
    },
    **{
        rf"\.(by_lanes|processor\.sponge)\.{name}": EVERY - PIPELINED
        for name in ("index", "squeezing", r"state\.permuting.*", r"state\.port__addr")
    },
    **{rf"\.sponge\.{name}": {"masked"} for name in ("position", "permuting", "beat")},
    **{rf"\.processor\.{name}": {"tiny"} for name in ("counter", "word_index")},
}


def ending_in(*ends):
    return re.compile(rf".*({'|'.join(ends)})(_copy)?(\$\d+)?")


ADDRESSES, CONTROL = ending_in(*ADDRESS_NAMES), ending_in(*CONTROL_NAMES)
# What is left of ρ and its matrix, which are public.
MATRIX = re.compile(
    r"machine\.(public\.)?hasher\.sampler\.(rho|queue\.ram|parse\.buffer\.bank_\d)\.cells"
    r"|machine\.matrix\.sampler_\d\..*|machine\.products\.column_\d\.cells"
)
# Turbo reads its store's copies even while it is idle.
IDLE_READS = re.compile(r"machine\.store\.(ram_\d\.r_data|fetched\$\d+)")


def left_over(pair, *excused):
    """What differs between the two cores, and matches none of the patterns."""
    return {name for name in differences(*pair) if not any(p.fullmatch(name) for p in excused)}


def stored(kem):
    """Every word in the store."""
    if kem.core.masked:
        return store_words(kem)
    names = filter(STORES.fullmatch, kem.bench.state())
    return {word for name in names for word in store_contents(kem, name)}


def idle_reads(kem):
    """The words that an idle core has read from its store."""
    names = filter(IDLE_READS.fullmatch, kem.bench.state())
    return {kem.bench[name] % 2**kem.core._profile.word for name in names}


def writable_memories(kem):
    """Their names. The other memories are constant tables."""
    names = [name for name in kem.bench.state() if name.endswith(".cells")]
    assert any(map(STORES.fullmatch, names))
    return names


def commands(params, number):
    """One of each op. Only secrets and ciphertexts depend on ``number``."""
    own, (ek, dk) = exchange(params, number), with_same_rho(params, number)
    good = exchange(params)
    return [
        (Op.KEYGEN, {"i_secret": good.seed[:32] + own.seed[32:]}),
        (Op.DECAPS, {"i": flipped(good.c, 5 * number) if number else good.c}),
        (Op.ENCAPS, {"i_secret": own.m, "i": ek}),
        (Op.IMPORT_KEY, {"i_secret": dk}),
        (Op.DECAPS, {"i": own.c}),
        (Op.EXPORT_KEY, {}),
    ]


@every_core
def test_each_name_of_a_control_signal_is_found_in_its_cores(core):
    signals, kind = simulated(core).bench.signals, core.partition("-")[0]
    assert kind in EVERY
    expected = [end for end, kinds in CONTROL_NAMES.items() if kind in kinds]
    assert [end for end in expected if not any(map(ending_in(end).fullmatch, signals))] == []


@every_core
@pytest.mark.parametrize("k", [2, *(pytest.param(k, marks=pytest.mark.slow) for k in (3, 4))])
def test_every_handshake_and_address_is_the_same_for_other_secrets(core, k):
    pair = [simulated(core, traffic=ROUGH) for _ in range(2)]
    names = [name for name in pair[0].bench.signals if CONTROL.fullmatch(name)]
    for memory in writable_memories(pair[0]):
        assert f"{memory.removesuffix('cells')}write__addr" in names

    for both in zip(*(commands(pair[0].params[k - 2], number) for number in range(2))):
        traces, outputs = [], []
        for kem, (op, packets) in zip(pair, both):
            with kem.bench.record(names) as trace:
                outputs.append(kem.command(op, k, 0, packets).outputs)
            traces.append(trace)
        assert [name for name in names if traces[0][name] != traces[1][name]] == []
        assert outputs[0] != outputs[1] or op in (Op.KEYGEN, Op.IMPORT_KEY)


@sampled_or_swept
def test_only_keys_and_ciphertexts_outlast_a_command(core, whole):
    pair = [simulated(core, traffic=ROUGH) for _ in range(2)]
    word = pair[0].core._profile.word
    for params in swept_sets(pair[0], whole):
        lasting = [{0}, {0}]
        for both in zip(*(commands(params, number) for number in range(2))):
            for kem, words, (op, packets) in zip(pair, lasting, both):
                reply = kem.command(op, params.k, 0, packets)
                public = packets.get("i", b"") + reply.outputs.get("o", b"")
                words.update(to_words(public, word))
            assert left_over(pair, STORES, IDLE_READS) == set()
            for kem, words in zip(pair, lasting):
                read, held, dk = idle_reads(kem), stored(kem), kem.export_key()
                _, ek, _, _ = model.split_dk(params, dk)
                assert read <= {0, *to_words(ek, word)}
                assert held <= words | set(to_words(dk, word))
        for kem in pair:
            kem.zeroize()
        assert differences(*pair) == set()


@every_core
def test_key_generation_leaves_nothing_but_its_key_and_its_matrix(core):
    pair = [simulated(core) for _ in range(2)]
    word, params = pair[0].core._profile.word, pair[0].params[-1]
    for number, kem in enumerate(pair):
        kem.keygen(exchange(params, number).seed, params=params, slot=kem.key_slots - 1)
        assert stored(kem) == {0, *to_words(exchange(params, number).dk, word)}
    assert left_over(pair, MATRIX, STORES) == set()
    for kem in pair:
        kem.zeroize()
    assert left_over(pair, MATRIX) == set()


def test_no_secret_is_left_in_the_columns_that_hold_the_matrix_too():
    """``MATRIX`` excuses them, so here the matrix is the same."""
    pair = [simulated("turbo") for _ in range(2)]
    params = pair[0].params[0]
    good = exchange(params)
    for cycle in (None, 150, 250, 400):
        for number, kem in enumerate(pair):
            kem.import_key(with_same_rho(params, number)[1])
            if cycle:
                kem.offer(Op.DECAPS, params.k, 0, {"i": good.c})
                kem.bench.step(cycle)
                kem.reset()
            else:
                kem.decaps(good.c)
        assert left_over(pair, STORES) == set()


@every_quick_core
def test_a_smaller_key_leaves_no_secret_of_a_larger_one(core):
    pair = [simulated(core) for _ in range(2)]
    small, large = pair[0].params[0], pair[0].params[-1]
    for number, kem in enumerate(pair):
        kem.import_key(with_same_rho(large, number)[1])
        kem.import_key(exchange(small).dk)
    assert differences(*pair) == set()


@every_core
def test_a_failed_command_leaves_no_secret(core):
    pair = [simulated(core) for _ in range(2)]
    params = pair[0].params[0]
    failures = [
        lambda own: (Op.KEYGEN, {"i_secret": own.seed[:32] + own.m + own.m}),
        lambda own: (Op.ENCAPS, {"i_secret": own.m, "i": exchange(params).ek[:-8]}),
        lambda own: (Op.IMPORT_KEY, {"i_secret": with_coefficient(own.dk, 9, 3329)}),
        lambda own: (Op.IMPORT_KEY, {"i_secret": flipped(own.dk, 9)}),
        lambda own: (Op.IMPORT_KEY, {"i_secret": own.dk[:-8]}),
    ]
    for failure in failures:
        for number, kem in enumerate(pair):
            op, packets = failure(exchange(params, number))
            assert kem.command(op, params.k, 0, packets).status
        assert left_over(pair, MATRIX) == set()


def reset_in_each(cycles, cores, copies):
    """Step the ``cores`` to each of the ``cycles``, and there reset ``copies`` of them.

    That way a sweep runs its command once. At the end the cores themselves are reset.
    """
    for before, cycle in pairwise([0, *sorted(cycles)]):
        for kem, copy in zip(cores, copies):
            kem.bench.step(cycle - before)
            copy_state(kem.bench, copy.bench)
            copy.reset()
        yield cycle
    for kem in cores:
        kem.reset()


def test_a_copy_is_reset_as_the_core_itself_would_be():
    kem, copy, other = (simulated("fast") for _ in range(3))
    params = kem.params[0]
    for each in (kem, other):
        each.offer(Op.KEYGEN, params.k, 0, {"i_secret": exchange(params).seed})
    other.bench.step(300)
    other.reset()
    untouched = copy.bench.state()
    assert list(reset_in_each([100, 300], [kem], [copy])) == [100, 300]
    assert copy.bench.state() == other.bench.state() != untouched


@sampled_or_swept
def test_a_reset_at_any_cycle_leaves_no_secret(core, whole):
    pair, copies = ([simulated(core) for _ in range(2)] for _ in range(2))
    timed, rng = simulated(core), Random(3)
    params, slot = pair[0].params[0], pair[0].key_slots - 1
    keys = [with_same_rho(params, number)[1] for number in range(2)]
    for both in zip(*(commands(params, number) for number in range(2))):
        op, packets = both[0]
        assert timed.command(op, params.k, slot, packets).status == Status.OK
        cycles = range(timed.period)
        for kem, dk, (op, packets) in zip(pair, keys, both):
            kem.import_key(dk, slot=slot)
            kem.offer(op, params.k, slot, packets)
        chosen = sweep(core, cycles) if whole else rng.sample(cycles, 3)
        for cycle in reset_in_each(chosen, pair, copies):
            assert differences(*copies) == set(), (op, cycle)


@sampled_or_swept
def test_a_reset_in_key_generation_leaves_nothing_of_d(core, whole):
    """Another d is another σ and s, but also another matrix, and so other timing."""
    pair, copies = ([simulated(core) for _ in range(2)] for _ in range(2))
    params = pair[0].params[0]
    pair[0].keygen(exchange(params).seed, params=params)
    cycles = range(pair[0].period)
    for number, kem in enumerate(pair):
        kem.offer(Op.KEYGEN, params.k, 0, {"i_secret": exchange(params, number).seed})
    chosen = sweep(core, cycles) if whole else cycles[:: len(cycles) // 12]
    for cycle in reset_in_each(chosen, pair, copies):
        assert left_over(copies, MATRIX, ADDRESSES) == set(), cycle


@sampled_or_swept
def test_a_reset_wipes_even_states_that_no_command_reaches(core, whole):
    pair, rng = [simulated(core) for _ in range(2)], Random(5)
    state = pair[0].bench.state()
    registers = [name for name in state if isinstance(state[name], int)]
    memories = writable_memories(pair[0])
    for _ in range(1000 if whole else 10):
        for kem in pair:
            kem.bench.restore({name: rng.getrandbits(1600) for name in registers})
            kem.bench.restore({n: [rng.getrandbits(256) for _ in state[n]] for n in memories})
        assert len(differences(*pair)) > len(registers) // 2
        for kem in pair:
            kem.reset()
        assert left_over(pair, MATRIX, ADDRESSES) == set()
    good = exchange(pair[0].params[-1])
    assert pair[0].encaps(good.ek, good.m) == (good.key, good.c)
