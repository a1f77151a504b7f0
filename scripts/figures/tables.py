"""The manual's tables. Each stands between ``<!-- figures: NAME -->`` and ``<!-- end -->``."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from kyberhdl._benchmark.comparison import OPS, PAPERS, compare_block, floors, periods
from kyberhdl._kem import profiles
from kyberhdl._upsets.outcomes import forbidden
from kyberhdl.flow import equivalent_slices
from kyberhdl.flow.boards import BOARDS
from kyberhdl.params import PARAMETER_SETS

from . import ROOT, Figures, times
from .plan import BLOCKS, BUILDS, CORES, UPSETS, VARIANTS

PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if b"<!-- figures: " in page.read_bytes()
]
DASH = "–"
_MARKED = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_PIPELINE = "kem-pipeline"
_RESOURCES = ("lut", "ff", "dsp", "bram")
_ML_KEM, _ROUND_3 = PARAMETER_SETS[:3], PARAMETER_SETS[3:]

# The header, with `>` before a column of figures, and then the rows.
Table = Iterator[list[str]]


def filled(page: str) -> str:
    """The text of a page, with each of its tables as the data file has it."""

    def table(match: re.Match[str]) -> str:
        header, *rows = TABLES[match[2]](Figures())
        rule = "|" + "".join("--:|" if title.startswith(">") else "---|" for title in header)
        lines = [_line(title.removeprefix(">") for title in header), rule, *map(_line, rows)]
        return match[1] + "".join(f"{line}\n" for line in lines) + match[3]

    return _MARKED.sub(table, page)


def cores(figures: Figures) -> Table:
    yield [
        "Core",
        "Cycles: keygen / encaps / decaps",
        "Microseconds, with the wipe",
        "Thousands a second",
        "On",
        "Artix-7 LUT / DSP / BRAM",
    ]

    def speed(timed: times.Timed) -> list[str]:
        rates = {op: 1000 / time for op, time in timed.microseconds.items()}
        return [_triple(timed.microseconds, ",.1f"), _triple(rates, ".3g"), timed.where or DASH]

    for core in (_PIPELINE, *CORES):
        area, counts = figures.get(core, "xc7"), figures.cycles(core)
        between, mark = counts.get("encaps_interval"), figures.mark(core, "xc7")
        usual, *others = times.builds(figures, core)
        yield [
            f"`{core}`",
            f"an encaps every {between}" if between else _triple(counts),
            *speed(usual),
            " / ".join(_number(area[key]) for key in ("lut", "dsp", "bram")) + mark
            if area
            else DASH,
        ]
        yield from (["", "", *speed(each), ""] for each in others)
    for rival in (times.QUOTED_HARDWARE[0], times.QUOTED_SOFTWARE):
        yield [f"{rival.name}, quoted", "", *speed(rival), ""]


def cycles(figures: Figures) -> Table:
    yield ["", "k = 2", "k = 3", "k = 4", ">Wipe, k = 3"]
    for core in CORES:
        own = figures.cycles(core)
        wipe = max((period - own[op] for op, period in periods(own).items()), default=None)
        small, usual, large = (_triple(figures.cycles(core, p.name)) for p in _ML_KEM)
        mark = figures.mark(core, "sizes")
        yield [f"**`{core}`**", small + mark, usual, large + mark, _number(wipe)]
        if figures.get(core, "round3"):
            counts = (_triple(figures.cycles(core, p.name)) for p in _ROUND_3)
            yield ["in round 3" + figures.mark(core, "round3"), *counts, ""]
        for profile in (each for each in profiles.ALL if each.design == core):
            least = [dict(floors(params, profile)) for params in _ML_KEM]
            for name in list(least[0])[-1:]:  # the multipliers', where there are both
                yield [f"its floor: {name}", *(_triple(each[name]) for each in least), ""]
    for paper in PAPERS:
        quoted = (dict(zip(OPS, paper.cycles.get(params.k, ()))) for params in _ML_KEM)
        yield [f"{paper.name}, quoted", *(_triple(each) if each else "" for each in quoted), ""]


def area(figures: Figures) -> Table:
    yield ["Artix-7", ">LUT", ">FF", ">DSP", ">BRAM", ">Equivalent slices", ">× cycles, millions"]

    def row(name: str, used: Mapping[str, float], total: float = 0) -> list[str]:
        slices = equivalent_slices(used) if used else None
        product = f"{slices * total / 1e6:,.1f}" if slices and total else ""
        counts = (_number(used.get(key)) for key in _RESOURCES)
        return [name, *counts, _number(slices and round(slices)), product]

    for name in dict.fromkeys([*CORES, *VARIANTS]):
        total = sum(figures.cycles(name).get(op, 0) for op in OPS) if name in CORES else 0
        yield row(f"**`{name}`**{figures.mark(name, 'xc7')}", figures.get(name, "xc7"), total)
        for part, flags in VARIANTS.get(name, {}).items():
            if flags:
                yield row(f"`{flags}`{figures.mark(name, part)}", figures.get(name, part))
    for paper in PAPERS:
        if 3 in paper.area:
            yield row(f"{paper.name}, quoted", paper.area[3], sum(paper.cycles[3]))


def gates(figures: Figures) -> Table:
    yield ["Core", ">Gate equivalents", ">Bits of memory", "Library"]
    for core in CORES:
        used = figures.get(core, "asic")
        counts = (_number(used.get(key)) for key in ("gate_equivalents", "memory_bits"))
        yield [f"`{core}`", *counts, used.get("library", DASH)]


def bitstreams(figures: Figures) -> Table:
    yield ["Design", "Flags", ">LUTs", ">FF", ">DSP", ">Block RAM", ">Clock, MHz", ">Fmax, MHz"]
    for name, builds in BUILDS.items():
        for part, flags in builds.items():
            cells = [DASH] * 6
            if build := figures.get(name, part):
                luts, *others = map(_number, list(build["resources"].values())[:4])
                fmax = f"{build['fmax_mhz']:.1f}" if build["fmax_mhz"] else "not routed"
                verdict = ", no bitstream" * bool(build["fmax_mhz"] and not build["bitstream"])
                cells = [
                    f"{luts} of {_luts(build):,}",
                    *others,
                    f"{build['clock_mhz']:g}",
                    fmax + verdict,
                ]
            yield [f"`{name}`", f"`{flags}`{figures.mark(name, part)}", *cells]


def software(figures: Figures) -> Table:
    yield ["ML-KEM-768", "On", "Microseconds", "Operations a second", "Against the best software"]
    libraries = times.libraries(figures)
    every = [each.microseconds for each in (*libraries, times.QUOTED_SOFTWARE)]
    best = {op: min(each[op] for each in every) for op in OPS}

    def row(timed: times.Timed, name: str) -> list[str]:
        rates = {op: round(1e6 / time) for op, time in timed.microseconds.items()}
        ratios = {op: time / best[op] for op, time in timed.microseconds.items()}
        cells = _triple(timed.microseconds, ",.1f"), _triple(rates, ","), _triple(ratios, ",.2f")
        return [name.format(timed.name), timed.where or DASH, *cells]

    for core in (_PIPELINE, *CORES):
        yield from (row(each, "`{}`") for each in times.builds(figures, core))
    yield from (row(each, "{}, quoted") for each in (*times.QUOTED_HARDWARE, times.QUOTED_SOFTWARE))
    yield from (row(each, "{}") for each in libraries)


def simulation(figures: Figures) -> Table:
    yield ["`SimulatedKEM`", ">Whole exchanges a second", ">Peak memory, MB"]
    speed = figures.get("kem-fast", "speed")
    yield [
        "`kem-fast`",
        *(_number(speed.get(key)) for key in ("exchanges_per_second", "peak_memory_mb")),
    ]


def blocks(figures: Figures) -> Table:
    yield ["Design", "Cycles", "The paper's", ">LUT", ">FF", ">DSP", ">BRAM", ">MHz"]
    for name in BLOCKS:
        counts, used = figures.get(name, "cycles"), figures.get(name, "xc7")
        fmax = figures.get(name, "route").get("fmax_mhz")
        papers = compare_block(name, counts)
        yield [
            f"`{name}`",
            ", ".join(f"{key} {_number(value)}" for key, value in counts.items()) or DASH,
            "; ".join(f"{p.name}: {', '.join(map(_number, p.figures.values()))}" for p in papers),
            _number(used.get("lut")) + figures.mark(name, "xc7"),
            *(_number(used.get(key)) for key in _RESOURCES[1:]),
            _number(fmax and int(fmax)) + figures.mark(name, "route"),
        ]


def ways(figures: Figures) -> Table:
    yield ["Host interface", ">KEYGEN", ">ENCAPS", ">DECAPS"]
    cpu = figures.get("kem-fast", "litex")
    for way, (part, counts) in {
        "Plain streams, AXI4-Stream": ("cycles", figures.cycles("kem-fast")),
        "Packets": ("packets", figures.get("kem-fast", "packets")),
        "CPU, DMA": ("litex", cpu.get("dma", {})),
        "CPU, DMA, from the interrupt": ("litex", cpu.get("dma-interrupts", {})),
        "CPU, mapped registers": ("litex", cpu.get("registers", {})),
        "CPU, mapped registers, from the interrupt": ("litex", cpu.get("interrupts", {})),
        "CPU, registers through callbacks": ("litex", cpu.get("callbacks", {})),
    }.items():
        mark = figures.mark("kem-fast", part)
        yield [way + mark, *(_number(counts.get(op)) for op in OPS)]
    for name in ("kem-fast", "kem-pool"):
        if queued := figures.get(name, "packets").get("queued_encaps"):
            yield [
                f"Packets, each of a queue, `{name}`{figures.mark(name, 'packets')}",
                "",
                _number(queued),
                "",
            ]


def pipeline(figures: Figures) -> Table:
    yield [
        "",
        ">Cycles between commands",
        ">Latency",
        ">A second",
        "ECP5 LUT4 / FF / DSP / block RAM",
    ]
    used = figures.get(_PIPELINE, "ecp5")
    rates = [
        f"{1e6 / taken['encaps']:,.0f} on {where}"
        for _, where, taken in times.builds(figures, _PIPELINE)
        if taken
    ]
    built = ["; ".join(rates) or DASH, " / ".join(map(_number, used.values())) or DASH]
    for name, counts, others in [
        ("ML-KEM-512", figures.get(_PIPELINE, "cycles-512"), ["", ""]),
        ("ML-KEM-768", figures.cycles(_PIPELINE), built),
        ("ML-KEM-1024", figures.get(_PIPELINE, "cycles-1024"), ["", ""]),
    ]:
        yield [name, _number(counts.get("encaps_interval")), _number(counts.get("encaps")), *others]


def upsets(figures: Figures) -> Table:
    columns = {
        "No effect": ["no_effect"],
        "`CORRUPTED`": ["corrupted"],
        "Wrong": ["wrong_output", "wrong_key_stored", "wrong_status"],
        "Hung": ["hang"],
        "Unwiped": ["unwiped"],
        "Harmful": [outcome.key for outcome in forbidden(lockstep=False)],
    }
    yield ["`kyberhdl upsets`", "Aim", ">Flips", *(f">{title}" for title in columns)]
    for name, runs in UPSETS.items():
        for part, flags in runs.items():
            command = f"`{name} {flags}`" + figures.mark(name, part)
            for n, (aim, counts) in enumerate(figures.get(name, part).items()):
                sums = [sum(counts.get(key, 0) for key in keys) for keys in columns.values()]
                yield [command * (n == 0), aim, *map(_number, [sum(sums), *sums])]


def leakage(figures: Figures) -> Table:
    yield ["Experiment", "Compares", ">Traces", ">Tests", ">Largest t", ">Threshold", ">Leaks"]
    for name, found in figures.get("kem-masked", "leakage").items():
        counts = (found[key] for key in ("traces", "tests", "largest", "threshold", "leaks"))
        yield [f"`{name}`", found["groups"], *map(_number, counts)]


TABLES = {
    table.__name__: table
    for table in (
        cores,
        cycles,
        area,
        gates,
        bitstreams,
        software,
        simulation,
        blocks,
        ways,
        pipeline,
        upsets,
        leakage,
    )
}


def _luts(build: Mapping[str, Any]) -> int:
    return next(iter(BOARDS[build["board"]].parts[build["variant"]].capacity.values()))


def _triple(values: Mapping[str, float], style: str = "") -> str:
    cells = (format(values[op], style) if op in values else DASH for op in OPS)
    return " / ".join(cells) if values else DASH


def _number(value: float | None) -> str:
    return DASH if value is None else f"{value:,.10g}"


def _line(cells: Iterable[str]) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)
