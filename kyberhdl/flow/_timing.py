"""The clock rate of a routed design, from the log that every nextpnr writes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ._netlist import Netlist

_ROUTED = "Critical path report"  # the figures before the first of these are the placer's estimates
_PATH = re.compile(
    r"Critical path report for (?:clock '(?P<clock>.*)' \(.*|cross-domain path '(?P<ends>.*)':)\n"
    r"(?P<steps>(?:.*\n)*?)Info: (?P<logic>-?[\d.]+) ns logic, (?P<routing>-?[\d.]+) ns routing"
)
# Its kind, its delay, the delay so far, and where it is. The older nextpnr-xilinx gives no kind.
_STEP = re.compile(r"(?m)^Info: +(?:([a-z-]+) +)?-?[\d.]+ +(-?[\d.]+) +(Source|Net|Setup) (\S+)")
_RATE = re.compile(r"Max frequency for clock +'(.*)': ([\d.]+) MHz")
# From one clock to another. A path from or to a pin has "<async>" in place of the edge.
_CROSSING = re.compile(r"Max delay (\w+edge \S+) +-> (\w+edge \S+?) *: ([\d.]+) ns")
_CLOCK_STEPS = ("clk-skew", "clk-to-clk")
_HOLD = re.compile(r"(\d+) Hold/min time violations")


@dataclass(frozen=True)
class Timing:
    """The clock rate of a routed design, and the path that sets it.

    Attributes
    ----------
    fmax_mhz : float
        Of the slowest path from one register to another.
    critical_path : list
        The source signals on that path, each with the nanoseconds after the clock edge at which it
        is reached.
    logic_ns, routing_ns : float
        Its time in cells, and in wires.
    cells : int
        The logic cells on the way.
    hold_violations : int
        The paths that are too fast for the register at their end, at any clock rate.
    slow_paths : list
        The worst path of each class, from the slowest down, in the form of ``critical_path``. A
        class is the paths from one register to one submodule, in any lane.
    """

    fmax_mhz: float
    critical_path: list[tuple[str, float]]
    logic_ns: float
    routing_ns: float
    cells: int
    hold_violations: int = 0
    slow_paths: list[list[tuple[str, float]]] = field(default_factory=list)

    def __str__(self) -> str:
        path = spell_path(self.critical_path)
        return (
            f"{self.fmax_mhz:.1f} MHz: {path}; {self.logic_ns:.1f} ns in {self.cells} cells "
            f"and {self.routing_ns:.1f} ns in wires"
        )


def spell_path(path: Sequence[tuple[str, float]]) -> str:
    return " -> ".join(f"{signal} ({ns:.1f} ns)" for signal, ns in path)


def spell_paths(paths: Sequence[Sequence[tuple[str, float]]]) -> str:
    """A heading, and a line for each path."""
    lines = (f"{path[-1][1]:6.2f} ns  {' -> '.join(name for name, _ in path)}" for path in paths)
    return "\n".join(["The worst path of each class:", *lines])


def is_routed(log: str) -> bool:
    return _ROUTED in log


def read_timing(log: str, netlist: Netlist) -> Timing | None:
    """The slowest path of a routed design, or None if the log gives no rate.

    A design here has one clock. But nextpnr-xilinx takes some outputs of a block RAM to belong to
    the constant at the clock pin of its unused port, and leaves their paths out of its own
    figure. So a path between two clocks must fit into a cycle too.
    """
    log = log[max(0, log.find(_ROUTED)) :]
    rates = {clock: float(mhz) for clock, mhz in _RATE.findall(log)}
    for start, end, ns in _CROSSING.findall(log):
        if float(ns) > 0:
            rates[f"{start}' -> '{end}"] = 1000 / float(ns)
    if not rates:
        return None
    slowest = min(rates, key=rates.__getitem__)
    paths = {path["clock"] or path["ends"]: path.groupdict() for path in _PATH.finditer(log)}
    path = paths.get(slowest, {"steps": "", "logic": 0, "routing": 0})
    steps = [each for each in _STEP.findall(path["steps"]) if each[0] not in _CLOCK_STEPS]
    return Timing(
        fmax_mhz=round(rates[slowest], 2),
        critical_path=_signals(steps, netlist),
        logic_ns=float(path["logic"]),
        routing_ns=float(path["routing"]),
        cells=sum(word == "Source" and kind != "setup" for kind, _, word, _ in steps[1:]),
        hold_violations=_hold_violations(log),
    )


def _hold_violations(log: str) -> int:
    """nextpnr's count, unless even the worst of those paths has slack.

    Its count takes the clock's delay four times at some address pins of a Gowin block RAM
    (YosysHQ/nextpnr#1803). The paths that it lists are summed correctly, and the worst is first.
    """
    counts = list(_HOLD.finditer(log))
    if not counts:
        return 0
    steps = _STEP.findall(log, counts[-1].end())
    slacks = [float(ns) for kind, ns, _, _ in steps if kind == "hold"]
    return 0 if slacks and slacks[0] > 0 else int(counts[-1][1])


def _signals(steps: Sequence[tuple[str, ...]], netlist: Netlist) -> list[tuple[str, float]]:
    """The two registers, and between them each net that has a name in the source."""
    reached: list[tuple[str, float]] = []
    for index, (_, ns, word, name) in enumerate(steps):
        if word == "Net":
            signal = netlist.signal(name)
            if signal and signal not in (last for last, _ in reached[-1:]):
                reached.append((signal, float(ns)))
        elif index in (0, len(steps) - 1):
            reached.append((netlist.holder(name.rpartition(".")[0]), float(ns)))
    return reached
