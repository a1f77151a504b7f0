"""Any component as one self-contained file of Verilog-2005."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from amaranth import ClockDomain, Fragment, Module, Signal
from amaranth.back import rtlil  # pyright: ignore[reportAttributeAccessIssue]

from ... import __version__
from ..._amaranth import PortDirection
from ...bus._adapter import outside
from ._asic import MODELS, reset_sequences, translate_for_asic
from ._names import check_names
from ._pins import Pin, pins_of
from ._writer import assemble, quoted, translate_for_fpga

_ON_KEPT_REGISTERS = [
    "",
    "The registers with dont_touch must stay as they are: turn retiming off. If they hold shares,",
    "also turn off LUT combining, which Vivado does with `synth_design -no_lc`.",
]


@dataclass(frozen=True)
class Export:
    name: str
    text: str
    pins: list[Pin]


def to_verilog(
    block: Any, name: str, *, comments: str | Sequence[str] = (), asic: bool = False
) -> str:
    """A component as the text of one Verilog-2005 file, whose header lists the ports.

    Parameters
    ----------
    block : wiring.Component
        One from ``kyberhdl.bus`` gets its standard's port names and reset polarity. A domain
        other than ``sync`` gets the ports ``DOMAIN_clk`` and ``DOMAIN_rst``.
    name : str
        Of the top module. Every other module's name starts with it, so exports with different
        names can be used together.
    comments : str or sequence of str
        Paragraphs for the header. No tool takes them for a directive.
    asic : bool
        Give nothing an initial value, make tables of logic, and make every memory an instance of
        the module ``NAME_ram``. Without it, the file is for Vivado, Yosys and other FPGA tools.
    """
    return export(block, name, comments=comments, asic=asic).text


def export(block: Any, name: str, *, comments: str | Sequence[str], asic: bool) -> Export:
    top, pins = _top(block)
    check_names(name, [pin.name for pin in pins])
    domains: list[Any] = []

    def add_domain(domain: str) -> ClockDomain:
        """Amaranth gives it two ports, DOMAIN_clk and DOMAIN_rst."""
        domains.append(ClockDomain(domain))
        return domains[-1]

    directions = {True: PortDirection.Input, False: PortDirection.Output}
    ports: Any = [(pin.name, pin.value, directions[pin.is_input]) for pin in pins]
    fragment: Any = Fragment.get(top, None)
    if asic:
        reset_sequences(fragment)
    netlist = rtlil.convert(fragment, name, ports=ports, emit_src=False, missing_domain=add_domain)
    others = [pin for each in domains for pin in _clocking(each.clk, each.rst, is_low=False)]
    check_names(name, [pin.name for pin in pins + others])
    for module in [name, *(f"{name}_{model}" for model in MODELS if asic)]:
        if f"\n  cell \\{module} " in netlist:
            raise ValueError(f"the module's name cannot be {name!r}: it has a cell called {module}")
    if asic:
        body, remarks = translate_for_asic(netlist, name)
    else:
        body = translate_for_fpga(netlist)
        remarks = _ON_KEPT_REGISTERS if "(* dont_touch" in body else []
    header = [
        f"Module {name}, made by kyberhdl {__version__}. Do not edit.",
        *quoted(comments),
        *quoted(outside(block).remarks),
        "",
        *_listed(pins + others),
        *remarks,
    ]
    return Export(name, assemble(header, body, crosses_domains=bool(domains)), pins + others)


def _clocking(clock: Signal, reset: Signal, *, is_low: bool) -> list[Pin]:
    level = "low" if is_low else "high"
    return [
        Pin(clock.name, clock, True, role="clock"),
        Pin(reset.name, reset, True, f"synchronous, {level}", role=f"reset {level}"),
    ]


def _top(block: Any) -> tuple[Module, list[Pin]]:
    """``block`` with its clock and reset, and a signal of the right name for each pin."""
    m, pinout = Module(), outside(block).pinout
    sync: Any = ClockDomain("sync")
    m.domains.sync = sync
    m.submodules.block = block
    reset = Signal(name=pinout.reset)
    m.d.comb += sync.rst.eq(~reset if pinout.reset_is_low else reset)
    clock, reset_pin = _clocking(sync.clk, reset, is_low=pinout.reset_is_low)
    pins = [replace(clock, name=pinout.clock), reset_pin]
    for pin in pins_of(block):
        port = Signal(pin.value.shape(), name=pin.name)
        m.d.comb += pin.value.eq(port) if pin.is_input else port.eq(pin.value)
        pins.append(replace(pin, value=port))
    return m, pins


def _listed(pins: list[Pin]) -> Iterator[str]:
    longest = max(len(pin.name) for pin in pins)
    for pin in pins:
        bits = f"[{len(pin.value) - 1}:0]" if len(pin.value) > 1 else ""
        yield f"{'input' if pin.is_input else 'output':6} {bits:8} {pin.name:{longest}}  {pin.note}"
