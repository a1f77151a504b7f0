"""Proofs by induction in Yosys: they hold in every cycle, whatever the other side does."""

from math import gcd

import pytest
from amaranth import Assert, Cat, Module, Mux, Signal, Value
from amaranth.back import rtlil
from amaranth.lib import wiring

from kyberhdl import tools
from kyberhdl.block import Block
from kyberhdl.bus import AXI4LiteKEM, WishboneKEM
from kyberhdl.kem import KEM
from kyberhdl.stream import Gearbox, Pipeline, Relane, SkidBuffer, fires, stream_in, stream_out


def is_proved(m, free, folder, inner=None):
    """Whether the assertions of ``m`` always hold. A counterexample from power-up gives False.

    Each of the ``inner`` signals stands for the register of ``dut`` that has its name.
    """
    inner = inner or {}
    ports = [*map(Value.cast, free), *inner.values()]
    (folder / "top.il").write_text(rtlil.convert(m, ports=ports))
    script = ["read_rtlil top.il", "prep -flatten -top top", "async2sync", "chformal -lower"]
    ties = "".join(f" -set {signal.name} dut.{name}" for name, signal in inner.items())
    proof = f"sat -tempinduct -prove-asserts -maxsteps 10 -set rst 0{ties}"
    log = tools.yosys([*script, "select -assert-min 1 t:$assert", proof], folder)
    proved, refuted = "Induction step proven: SUCCESS" in log, "model found for base case" in log
    assert proved != refuted, "the induction has not closed"
    return proved


def inputs(block):
    members = block.signature.flatten(block)
    return [port for _, member, port in members if member.flow == wiring.In]


def past(m, value, cycles=1):
    for _ in range(cycles):
        value, before = Signal(len(Value.cast(value))), value
        m.d.sync += value.eq(before)
    return value


def held(m, condition, cycles):
    """High if ``condition`` holds now, and did in so many cycles before."""
    return Cat(past(m, condition, n) for n in range(cycles + 1)).all()


def implies(m, condition, consequence):
    m.d.comb += Assert(~condition | consequence)


def moves_every_bit_once(dut, latency, contents, folder):
    """Prove ``dut`` equal to a list of the bits that have gone in and not come out.

    For the induction, ``contents`` says where they are: as runs of bits, each with its length.
    """
    m, inner = Module(), {}
    m.submodules.dut = dut
    given, offered = Value.cast(dut.i.payload), Value.cast(dut.o.payload)

    def peek(name, shape):
        return inner.setdefault(name, Signal(shape, name=f"inner_{len(inner)}"))

    runs = [(offered, dut.o.valid * len(offered)), *contents(m, peek)]
    capacity = sum(len(run) for run, _ in runs)
    bits, count = Signal(capacity), Signal(range(capacity + 1))
    longer = bits | Mux(fires(dut.i), given, 0) << count
    m.d.sync += [
        bits.eq(Mux(fires(dut.o), longer >> len(offered), longer)),
        count.eq(count + Mux(fires(dut.i), len(given), 0) - Mux(fires(dut.o), len(offered), 0)),
    ]
    stored, total = 0, 0
    for run, length in reversed(runs):
        length = length.as_unsigned()[: len(run).bit_length()]
        stored = (stored << length | run & (1 << length) - 1)[:capacity]
        total += length
    m.d.comb += Assert((bits == stored) & (count == total))

    owed = count >= len(offered)
    implies(m, dut.o.valid, owed & (offered == bits[: len(offered)]))  # none repeated or changed
    implies(m, past(m, dut.o.valid & ~dut.o.ready), dut.o.valid)  # none withdrawn
    m.d.comb += Assert(~held(m, owed & ~dut.o.valid, latency))  # none left inside
    implies(m, ~owed, dut.i.ready)  # no deadlock
    return is_proved(m, inputs(dut), folder, inner)


def test_a_skid_buffer(tmp_path):
    def contents(m, peek):
        return [(peek("spare", 12), ~peek("spare_empty", 1) * 12)]

    assert moves_every_bit_once(SkidBuffer(12), 0, contents, tmp_path)


def shifter(name, i, o):
    """What a gearbox from ``i`` bits to ``o`` holds behind its output."""
    grain = gcd(i, o)
    grains = max(i, o) // grain

    def contents(m, peek):
        if grains == 1:
            return []
        offset = peek(f"{name}.offset", range(grains))
        m.d.comb += Assert(offset < grains)
        if i < o:
            gathered = Cat(peek(f"{name}.gathered_{n}", grain) for n in range(grains - 1))
            return [(gathered, offset * grain)]
        left = Mux(offset, i - offset * grain, 0)
        m.d.comb += Assert(peek(f"{name}.runs_short", 1) == (left < o))
        return [(peek(f"{name}.held", i) >> offset * grain, left)]

    return contents


@pytest.mark.parametrize(("i", "o"), [(3, 5), (7, 3), (8, 8), (8, 32), (32, 24), (24, 32)])
def test_a_gearbox(i, o, tmp_path):
    dut = Gearbox(i_width=i, o_width=o)
    assert moves_every_bit_once(dut, 1, shifter("shifter", i, o), tmp_path)


@pytest.mark.parametrize(("i", "o"), [(2, 4), (4, 1)])
def test_a_relane(i, o, tmp_path):
    contents = shifter("gearbox.shifter", 12 * i, 12 * o)
    assert moves_every_bit_once(Relane(i_lanes=i, o_lanes=o), 1, contents, tmp_path)


class Stages(Block):
    """The shared stall logic, with nothing between its registers."""

    def __init__(self, depth, *, always_ready):
        super().__init__({"i": stream_in(4), "o": stream_out(4)})
        self.m = m = Module()
        pipeline, words = Pipeline(m, self.i, self.o, depth), [self.i.payload]
        for _ in range(depth):
            words.append(pipeline.register(words[-1]))
        m.d.comb += self.o.payload.eq(words[-1])
        if always_ready:
            m.d.comb += self.i.ready.eq(1)
        self.runs = [(words[n], pipeline.valid[n] * 4) for n in reversed(range(1, depth))]

    def elaborate(self, platform):
        return self.m


@pytest.mark.parametrize(("depth", "faulty"), [(1, False), (4, False), (4, True)])
def test_the_shared_stall_logic_and_that_a_faulty_one_is_refuted(depth, faulty, tmp_path):
    dut = Stages(depth, always_ready=faulty)
    assert moves_every_bit_once(dut, depth - 1, lambda m, peek: dut.runs, tmp_path) != faulty


class AnyCore(Block):
    """The ports of a core, whose outputs are left to the prover."""

    def __init__(self):
        core = KEM()
        for name in ("params", "ops", "profile", "width", "key_slots"):
            setattr(self, name, getattr(core, name))
        super().__init__(core.signature)

    def elaborate(self, platform):
        return Module()


def on_any_core(adapter):
    m, core = Module(), AnyCore()
    m.submodules.dut = dut = adapter(core)
    return m, dut.bus, inputs(dut) + inputs(wiring.flipped(core))


def test_axi4_lite_answers_every_request_once(tmp_path):
    m, bus, free = on_any_core(AXI4LiteKEM)
    m.d.comb += Assert(bus.aw.ready == bus.w.ready)
    for request, asked, response, delay in (
        (bus.aw, bus.aw.valid & bus.w.valid, bus.b, 1),
        (bus.ar, bus.ar.valid, bus.r, 2),
    ):
        waiting, due = past(m, response.valid & ~response.ready), past(m, fires(request), delay)
        word = response.payload.as_value()
        m.d.comb += Assert(~held(m, asked & ~request.ready & ~response.valid, 3))
        m.d.comb += Assert(response.valid == waiting | due)
        implies(m, waiting, ~due & (word == past(m, word)))
    assert is_proved(m, free, tmp_path)


def test_wishbone_answers_every_request_once(tmp_path):
    m, bus, free = on_any_core(WishboneKEM)
    asked = bus.cyc & bus.stb
    m.d.comb += Assert(~held(m, asked & ~bus.ack, 3))
    implies(m, bus.ack, held(m, asked, 2) & ~past(m, bus.ack) & ~past(m, bus.ack, 2))
    assert is_proved(m, free, tmp_path)
