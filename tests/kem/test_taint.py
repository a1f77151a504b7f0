"""No wire leads from a secret to a handshake, an address or a status."""

import re
from collections import defaultdict

import pytest
from amaranth import Module, Signal
from amaranth.back import rtlil
from amaranth.lib import wiring

from kyberhdl import _tools as tools
from kyberhdl._kem.profiles.masked import MASKED
from kyberhdl.flow._netlist import read_top
from kyberhdl.kem import KEM, Op
from kyberhdl.params import PARAMETER_SETS

# The places where what comes from a secret is public, and may steer the core.
DECLASSIFIED = {
    "the matrix, which is squeezed from ρ alone": r".*(sampler.*parse.i__payload|engine.candidate)",
    "the outcome of a key check, which the status tells anyway": r".*machine.bad_key",
    "whether the seed is a refusal, which no seed of the right length is": r".*front.is_refusal",
    "the finding of damage, which is never made in a sound core": r".*front.corrupted",
}
BITWISE = {"$and", "$or", "$xor", "$not", "$mux", "$pmux", "$dff"}


def netlist(design, folder):
    (folder / "top.il").write_text(rtlil.convert(design, name="top", emit_src=False))
    script = ["read_rtlil top.il", "proc -norom -noopt", "flatten", "memory_collect"]
    tools.yosys([*script, "write_json top.json"], folder)
    return read_top(folder / "top.json")


def edges(name, cell):
    """Which bits of a cell reach which. Unless it is known to be bitwise, all reach all."""
    pins = cell["connections"]
    if cell["type"] == "$mem_v2":
        width = int(cell["parameters"]["WIDTH"], 2)
        for column in range(width):
            yield pins["WR_DATA"][column::width], pins["RD_DATA"][column::width]
        yield pins["RD_ADDR"], pins["RD_DATA"]
        return
    inputs = [pin for pin, way in cell["port_directions"].items() if way == "input"]
    outputs = [bit for pin in pins if pin not in inputs for bit in pins[pin]]
    for pin in inputs:
        if cell["type"] in BITWISE and pin in "ABD" and len(pins[pin]) % len(outputs or [0]) == 0:
            for n, bit in enumerate(outputs):
                yield pins[pin][n :: len(outputs)], [bit]
        else:
            yield pins[pin], [name]
            yield [name], outputs


def readers_of(top):
    """The bits that each bit reaches through one cell."""
    readers = defaultdict(list)
    for name, cell in top["cells"].items():
        for sources, targets in edges(name, cell):
            for source in sources:
                readers[source].append(targets)
    return readers


def leaks(top, readers, declassified):
    """The control ports and memory pins that ``i_secret``'s data reaches."""
    wires = {name: wire["bits"] for name, wire in top["netnames"].items()}
    public = {bit for p in declassified for n in wires if re.fullmatch(p, n) for bit in wires[n]}
    pending = wires["i_secret__payload"][:-1]
    tainted = set(pending)
    while pending:
        for targets in readers[pending.pop()]:
            reached = set(targets) - tainted - public
            tainted |= reached
            pending += reached
    assert tainted >= set(wires["o_secret__payload"][:-1]), "the secret must be seen to flow"

    watched = {n: bits for n, bits in wires.items() if n.endswith(("__valid", "__ready"))}
    watched["status__payload"] = wires["status__payload"]
    watched |= {f"{port}.last": wires[f"{port}__payload"][-1:] for port in ("o", "o_secret")}
    for name, cell in top["cells"].items():
        # A constant table that is built of logic is no memory: it has a truth table, not addresses.
        if cell["type"] == "$mem_v2" and cell["attributes"].get("rom_style") != "logic":
            for pin in ("RD_ADDR", "RD_EN", "WR_ADDR", "WR_EN"):
                watched[f"{name}.{pin}"] = cell["connections"][pin]
    return sorted(name for name, bits in watched.items() if tainted.intersection(bits))


@pytest.mark.parametrize(
    ("profile", "params"),
    [
        ("fast", PARAMETER_SETS[:3]),
        ("compact", PARAMETER_SETS[3:]),
        ("tiny", PARAMETER_SETS[:3]),
        pytest.param(MASKED, PARAMETER_SETS[:3], marks=pytest.mark.slow, id="masked"),
        pytest.param("turbo", PARAMETER_SETS[:3], marks=pytest.mark.slow),
        pytest.param("turbo", PARAMETER_SETS[3:], marks=pytest.mark.slow),
        pytest.param("fast", PARAMETER_SETS[3:], marks=pytest.mark.slow),
        pytest.param("compact", PARAMETER_SETS[:3], marks=pytest.mark.slow),
    ],
)
def test_no_secret_steers_the_core(profile, params, tmp_path):
    top = netlist(KEM(params, profile=profile, ops=set(Op), key_slots=2), tmp_path)
    readers = readers_of(top)
    assert leaks(top, readers, DECLASSIFIED.values()) == []
    for needed in DECLASSIFIED.values():
        assert leaks(top, readers, set(DECLASSIFIED.values()) - {needed}) != []


class Leaky(wiring.Component):
    """A core whose status comes a cycle late after a shared key that ends in a 1."""

    def __init__(self):
        self.core = KEM(profile="tiny", ops={Op.ENCAPS})
        super().__init__(self.core.signature)

    def elaborate(self, platform):
        m = Module()
        m.submodules.core = core = self.core
        wiring.connect(m, wiring.flipped(self), core)
        late = Signal(2)
        m.d.sync += late.eq(late << 1 | core.o_secret.payload.data[0])
        with m.If(late.any()):
            m.d.comb += [self.status.valid.eq(0), core.status.ready.eq(0)]
        return m


def test_a_planted_leak_is_found(tmp_path):
    top = netlist(Leaky(), tmp_path)
    assert "status__valid" in leaks(top, readers_of(top), DECLASSIFIED.values())
