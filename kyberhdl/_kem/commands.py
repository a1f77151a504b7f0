"""What every core, and everything that stands in for one, must work out about a command."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from .._protocol import INPUTS, REFUSAL, Op, packet_bytes
from ..params import ML_KEM_768
from ..stream import Stream, fires

_COMPARED = 16  # bits for each flag: a whole word would not fit into a cycle


def uses(op: Value, *ports: str) -> Value:
    """Whether ``op`` has a packet on one of ``ports``."""
    return op.matches(*(each for each in Op if set(ports) & set(packet_bytes(each, ML_KEM_768))))


def follow_command(m: Module, core: Any) -> tuple[Signal, dict[str, Signal]]:
    """Watch the ports of ``core``. Returns whether a status is owed, and which inputs are due."""
    is_owed, due = Signal(), {name: Signal(name=f"{name}_is_due") for name in INPUTS}
    with m.If(fires(core.cmd) | fires(core.status)):
        m.d.sync += is_owed.eq(fires(core.cmd))
    for name, is_due in due.items():
        port = getattr(core, name)
        with m.If(fires(core.cmd)):
            m.d.sync += is_due.eq(uses(core.cmd.payload.op, name))
        with m.Elif(fires(port) & port.payload.last):
            m.d.sync += is_due.eq(0)
    return is_owed, due


def is_refusal(m: Module, port: Stream, width: int, *, restart: Value) -> Value:
    """Whether the words of ``width`` bits that ``port`` took since ``restart`` are ``REFUSAL``."""
    count = Signal(8 * len(REFUSAL) // width + 1, name="refusal_count")  # a 1 that moves up
    differs = port.payload.data[:width] ^ int.from_bytes(REFUSAL[: width // 8], "little")
    matches = Cat(differs[n : n + _COMPARED] == 0 for n in range(0, width, _COMPARED))
    is_alike = Signal(len(matches), name="is_refusal")  # so far. A seed is longer, and leaves zeros
    with m.If(restart):
        m.d.sync += [count.eq(1), is_alike.eq(~0)]
    with m.Elif(fires(port)):
        m.d.sync += [count.eq(count << 1), is_alike.eq(Mux(count[-1], 0, is_alike & matches))]
    return count[-1] & is_alike.all()
