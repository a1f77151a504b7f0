"""The t-test on whole cores: it finds nothing in the masked one, and each leak that is planted."""

import json
from dataclasses import replace
from functools import cache

import pytest
from amaranth import Cat, Module

from kyberhdl._kem.profiles import MASKED
from kyberhdl._kem.program.programs import program
from kyberhdl._kem.program.steps import Row
from kyberhdl._kem.units.unit import Unit
from kyberhdl._leakage.cores import NAMES, CoreExperiments
from kyberhdl._leakage.ttest import Leak, Verdict, assess
from kyberhdl.cli import main
from kyberhdl.kem import KEM, Op
from kyberhdl.masked._gadget import hold
from kyberhdl.params import ML_KEM_512, ML_KEM_768

slow = pytest.mark.slow

JOINED = {
    "machine.check.outcome.joined",
    "machine.outcome.bad_key",
    "machine.outlet.join.joined",
    "machine.public.joins.samples.joined",
    "machine.public.joins.seed.joined",
}


@cache
def experiments(**options):
    return CoreExperiments(KEM(ML_KEM_768, **{"profile": "masked", "width": 32} | options))


def verdict(name, traces=512, *, order=1, constant_masks=False, **options):
    experiment = experiments(**options).experiment(name, ML_KEM_768, constant_masks=constant_masks)
    return assess(experiment, traces=traces, order=order)


@slow
@pytest.mark.parametrize("name", NAMES)
def test_no_register_or_gate_leaks(name):
    found = verdict(name, 2000)
    assert found.leaks == []
    assert found.signals > 1000 and found.gates > 90_000 and found.tests > 10**8
    # Of the logic, only that before the first register is left out.
    logic = [each for each in found.left_out if each.endswith("(logic)")]
    assert set(found.left_out) - set(logic) == JOINED
    assert all(each.startswith(("front.", "machine.intake.port.")) for each in logic)


@slow
@pytest.mark.parametrize("name", ["keygen", "import-key", "decaps-keys"])
def test_with_shared_secrets_the_ports_do_not_leak_either(name):
    found = verdict(name, shared_secrets=True)
    assert (found.leaks, set(found.left_out)) == ([], JOINED - {"machine.outlet.join.joined"})


@slow
def test_the_unmasked_core_leaks_from_its_first_use_of_the_key():
    leaks = verdict("decaps-keys", 40, profile="compact").leaks
    assert len(leaks) > 100
    assert leaks[0].signal.startswith("machine.store.")
    steps = enumerate(program(Op.DECAPS, ML_KEM_768).steps, start=1)
    first_compared = next(n for n, step in steps if isinstance(step, Row) and step.compared)
    comparison = next(leak for leak in leaks if leak.signal.endswith(".different"))
    assert f"{first_compared} Row" in comparison.steps


@slow
@pytest.mark.parametrize("name", ["keygen", "decaps-keys"])
def test_constant_masks_leak(name):
    assert verdict(name, 200, constant_masks=True).leaks


@slow
def test_the_second_order_finds_the_shares_of_the_comparison():
    leaks = verdict("decaps-rejection", 200, order=2).leaks
    assert any(leak.signal.startswith("machine.results.all_equal.") for leak in leaks)


class Spy(Unit):
    """A unit of the public side with four leaks, each where a coarser test would be blind."""

    def __init__(self, plan, seeds):
        self._seeds = seeds
        super().__init__(plan, {})

    def elaborate(self, platform):
        m, word, is_offered = Module(), self._seeds.payload, self._seeds.valid
        plain = word[:32] ^ word[32:]
        leaks = {
            "plain": plain[4:],  # not the bits below, or their gates could be given its name
            "remasked": plain[0] ^ word[1],  # joined in logic alone
            "wide": Cat(plain[2], word[3:32].replicate(2)),  # one plain bit among masked ones
            "larger_sets": plain[3] & (self.run.k == 3),
        }
        for name, value in leaks.items():
            hold(m, is_offered, value, name)
        return m


def with_a_spy(*sets):
    """For each set, the signals that leak in ``ENCAPS``. Only the spy's may."""

    def units(plan):
        found = MASKED.units(plan)
        found["public"]._units["spy"] = Spy(plan, found["intake"].seeds)
        return found

    profile = replace(MASKED, units=units)
    on_core = CoreExperiments(KEM(sets, profile=profile, width=32, ops={Op.ENCAPS}))
    for params in sets:
        leaks = assess(on_core.experiment("encaps", params), traces=512).leaks
        assert [leak for leak in leaks if not leak.signal.startswith("machine.public.spy.")] == []
        yield {leak.signal.removeprefix("machine.public.spy.") for leak in leaks}


@pytest.mark.slow
def test_only_the_planted_leaks_are_found_in_a_core():
    [found] = with_a_spy(ML_KEM_512)
    assert {"plain", "wide", "remasked (logic)"} <= found and "remasked" not in found


@slow
def test_a_leak_of_one_parameter_set_is_found_in_that_set():
    small, large = with_a_spy(ML_KEM_512, ML_KEM_768)
    assert "larger_sets" in large - small


def test_the_command_tests_every_set_that_a_core_has(monkeypatch, capsys):
    class Recorded:
        def __init__(self, core):
            self.experiment = lambda name, params, **options: params

    def leak_at_768(params, **options):
        leaks = [Leak("a", "value", 0, 1, 9.0, [])] * (params == ML_KEM_768)
        return Verdict("", 40, 1, 1, 1, 1, 5.0, [], leaks, [1.0])

    monkeypatch.setattr("kyberhdl._leakage.cores.CoreExperiments", Recorded)
    monkeypatch.setattr("kyberhdl._leakage.ttest.assess", leak_at_768)
    sets = ["--params", "ML-KEM-512", "--params", "ML-KEM-768"]
    assert main(["leakage", "kem-masked", *sets, "--test", "encaps", "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert not found["encaps"]["leaks"] and found["encaps ML-KEM-768"]["leaks"]
