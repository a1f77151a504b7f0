"""The test benches of a package, in SystemVerilog.

A design with streams gets its known answers played to it. A register block gets a bus master,
through which the simulated device, ``software/sim/kyberhdl_sim.cpp``, reaches it.
"""

from collections.abc import Iterator
from textwrap import indent

from ._names import spelled
from ._pins import Pin
from ._stimulus import Stimulus
from ._verilog import Export

TOP = "kyberhdl_tb"
_BY_ROLE = {"clock": "clock", "reset high": "in_reset", "reset low": "!in_reset"}

_STREAM_BENCH = """\
// {purpose}
module {top};
    localparam TIMEOUT = {timeout};  // cycles in which no word moves
    reg clock = 0, in_reset = 1;
    integer cycle = 0, moved = 0;

    always #5 clock = !clock;

{body}

    always @(posedge clock) begin
        in_reset <= 0;
        cycle <= cycle + 1;
        if (cycle - moved > TIMEOUT) $fatal(1, "FAILED: the design has hung");
        if (!in_reset && ^{{{handshakes}}} === 1'bx) $fatal(1, "FAILED: a valid is unknown");
        if (!in_reset && ^{{{moves}}} === 1'bx) $fatal(1, "FAILED: a ready is unknown");
        if (cycle - moved > 16 && {done}) begin
            $display("PASSED: {words} words were checked in %0d cycles", cycle);
            $finish(0);
        end
    end
endmodule
"""

# A source and a sink for stream number n. Each pauses in one cycle of eight, at random.
_SOURCE = """\
reg offers_{n} = 0;
assign {{{data}}} = offers_{n} ? words_{n}[count_{n}] : 0;
{valid}
always @(posedge clock) if (!in_reset) begin
    if (offers_{n} && {ready}) begin
        count_{n} <= count_{n} + 1;
        moved <= cycle;
    end
    if (!offers_{n} || {ready}) offers_{n} <= count_{n} + offers_{n} < {count} && $random % 8;
end"""
_SINK = """\
reg takes_{n} = 0;
{ready}
always @(posedge clock) if (!in_reset) begin
    takes_{n} <= $random % 8 != 0;
    if ({valid} && {takes}) begin
        if ({{{data}}} !== words_{n}[count_{n}])
            $fatal(1, "FAILED: word %0d of {stream} is %h", count_{n}, {{{data}}});
        count_{n} <= count_{n} + 1;
        moved <= cycle;
    end
end"""

_REGISTER_BENCH = """\
// A bus master for kyberhdl_sim.cpp, which holds `request` up to the cycle in which `done` is high.
module {top}(
    input clock, in_reset, request, write,
    input [31:0] offset, written,
    output done, core_irq,
    output [31:0] fetched
);
    /* verilator lint_off WIDTH */
{body}
endmodule
"""

# For each bus, under the name of a pin that only it has: the master's logic, and what drives each
# of the design's inputs.
_MASTERS = {
    "s_axi_awaddr": (
        """\
reg address_sent, data_sent;
always @(posedge clock) begin
    address_sent <= request && !done && (address_sent || (write ? s_axi_awready : s_axi_arready));
    data_sent <= request && !done && (data_sent || s_axi_wready);
end
assign done = s_axi_bvalid || s_axi_rvalid, fetched = s_axi_rdata;""",
        {
            "s_axi_awvalid": "request && write && !address_sent",
            "s_axi_awaddr": "offset",
            "s_axi_wvalid": "request && write && !data_sent",
            "s_axi_wdata": "written",
            "s_axi_wstrb": "'1",
            "s_axi_bready": "1",
            "s_axi_arvalid": "request && !write && !address_sent",
            "s_axi_araddr": "offset",
            "s_axi_rready": "1",
        },
    ),
    "wb_cyc_i": (
        "assign done = wb_ack_o, fetched = wb_dat_o;",
        {
            "wb_cyc_i": "request",
            "wb_stb_i": "request",
            "wb_we_i": "write",
            "wb_adr_i": "offset / 4",
            "wb_dat_i": "written",
            "wb_sel_i": "'1",
        },
    ),
}


def register_bench(dut: Export) -> str | None:
    """The bench of a register block, or None if there is no master for the bus of ``dut``."""
    pins = [pin for pin in dut.pins if not pin.role]
    for logic, driven in (_MASTERS[pin.name] for pin in pins if pin.name in _MASTERS):
        wires = {pin.name: pin.name for pin in pins}
        lines = [*_instance(dut, wires), logic, "assign core_irq = irq;"]
        lines += [f"assign {pin} = {value};" for pin, value in driven.items()]
        lines += _idle([pin for pin in pins if pin.name not in driven], wires)
        return _REGISTER_BENCH.format(top=TOP, body=indent("\n".join(lines), "    "))
    return None


def stream_bench(dut: Export, stimulus: Stimulus, longest_wait: int = 0) -> str:
    pins = [pin for pin in dut.pins if not pin.role]
    # A user's port may have any name, so those of the bench's wires are kept apart.
    wires = {pin.name: spelled(f"dut_{pin.name}") for pin in pins}
    lines, done, moves, checked, rest = list(_instance(dut, wires)), [], [], 0, pins
    for number, (stream, words) in enumerate(stimulus.items()):
        parts = {pin.part: pin for pin in pins if "__".join(pin.stem) == stream}
        if not words or _is_mask(stream):
            continue
        valid = parts.get("valid") or parts.get("tvalid")
        ready = parts.get("ready") or parts.get("tready")
        payload = [pin for part, pin in parts.items() if part in words[0]]
        if not payload:
            raise ValueError(f"a package's test bench needs a payload with bits at {stream}")
        lines += ["", f"// {stream}", *_table(number, payload, words)]
        fields = {"n": number, "data": ", ".join(wires[pin.name] for pin in payload)}
        handshake = [wires[pin.name] if pin else "1" for pin in (valid, ready)]
        moves.append(" && ".join(handshake))
        if payload[0].is_input:
            offer = f"assign {handshake[0]} = offers_{number};" if valid else ""
            lines += [_SOURCE.format(**fields, valid=offer, ready=handshake[1], count=len(words))]
        else:
            take = f"assign {handshake[1]} = takes_{number};" if ready else ""
            fields |= {"valid": handshake[0], "takes": handshake[1], "stream": stream}
            lines += [_SINK.format(**fields, ready=take)]
            checked += len(words)
        done.append(f"count_{number} == {len(words)}")
        rest = [pin for pin in rest if "__".join(pin.stem) != stream]
    valids = [wires[pin.name] for pin in pins if pin.part in ("valid", "tvalid")]
    return _STREAM_BENCH.format(
        purpose=(
            f"Plays known answers to {dut.name}, with gaps and stalls, and checks what it gives."
            if done
            else f"No answers are known for {dut.name}: this only resets it. Add your own stimulus."
        ),
        top=TOP,
        body=indent("\n".join([*lines, "", *_idle(rest, wires)]).strip(), "    "),
        handshakes=", ".join(valids or ["1'b0"]),
        moves=", ".join(moves or ["1'b0"]),
        done=" && ".join(done or ["1"]),
        words=checked,
        timeout=max(1_000_000, longest_wait),
    )


def _instance(dut: Export, wires: dict[str, str]) -> Iterator[str]:
    """The design, with a wire for each pin. All of its domains get the bench's one clock."""
    yield from (f"wire [{len(p.value) - 1}:0] {wires[p.name]};" for p in dut.pins if not p.role)
    nets = {pin.name: _BY_ROLE.get(pin.role) or wires[pin.name] for pin in dut.pins}
    yield f"{dut.name} dut("
    yield ",\n".join(f"    .{spelled(port)}({net})" for port, net in nets.items())
    yield ");"


def _table(number: int, payload: list[Pin], words: list[dict[str, int]]) -> Iterator[str]:
    width = sum(len(pin.value) for pin in payload)
    yield f"integer count_{number} = 0;"
    yield f"reg [{width - 1}:0] words_{number} [0:{len(words) - 1}];"
    yield "initial begin"
    for index, word in enumerate(words):
        values = ", ".join(f"{len(pin.value)}'h{word[pin.part]:x}" for pin in payload)
        yield f"    words_{number}[{index}] = {{{values}}};"
    yield "end"


def _is_mask(stream: str) -> bool:
    return stream.removeprefix("s_axis_") == "i_mask"


def _idle(pins: list[Pin], wires: dict[str, str]) -> Iterator[str]:
    """Inputs that the test does not use are low, but a masked core is always offered masks."""
    for pin in (pin for pin in pins if pin.is_input):
        is_mask = any(map(_is_mask, pin.stem))
        if is_mask and pin.part.endswith("data"):
            yield "reg [63:0] mask = 0;"
            yield "always @(posedge clock) mask <= {$random, $random};"
            yield f"assign {wires[pin.name]} = mask;"
        else:
            yield f"assign {wires[pin.name]} = {int(is_mask)};"
