"""``docs/area.svg``: area against the time of an encapsulation, with the rivals'."""

import io
from typing import Any

from kyberhdl._benchmark.comparison import PAPERS
from kyberhdl.flow import equivalent_slices

from . import ROOT, Figures, times
from .plan import CORES

PLOT = ROOT / "docs" / "area.svg"

Points = dict[str, tuple[float, int]]


def points() -> dict[str, Points]:
    """The microseconds and slices of each point, by its series."""
    figures, areas = Figures(), {paper.name: paper.area.get(3) for paper in PAPERS}
    ours = {
        core: (round(taken["encaps"], 1), round(equivalent_slices(area)))
        for core in ("kem-pipeline", *CORES)
        if (taken := [*times.builds(figures, core)][-1].microseconds)
        if (area := figures.get(core, "xc7"))
    }
    quoted = {
        f"{name}, {where.partition(' at ')[0]}": (taken["encaps"], round(equivalent_slices(area)))
        for name, where, taken in times.QUOTED_HARDWARE
        if (area := areas[name])
    }
    return {"ours: Yosys, and the fastest Lattice build": ours, "quoted: Vivado": quoted}


def description() -> str:
    """The points in words, which the picture carries for those who cannot see it."""
    return "; ".join(
        f"{name}: {time:g} µs, {slices} slices"
        for series in points().values()
        for name, (time, slices) in series.items()
    )


def _place(name: str) -> dict[str, Any]:
    """Our labels are above their points and the rivals' below, on the side that is free."""
    if name.startswith("kem-"):
        return {"xytext": (3, 6)}
    return {"xytext": (0, -6), "va": "top", "ha": "left" if "HPKA, Artix" in name else "right"}


def drawn() -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.2, 3.6), layout="constrained")
    axes = figure.subplots()
    for (label, series), marker in zip(points().items(), "os"):
        x, y = ([point[n] for point in series.values()] for n in range(2))
        axes.scatter(x, y, marker=marker, label=label, zorder=2)
        for name, point in series.items():
            text = name.replace(", ", "\n").replace("Zynq ", "")
            axes.annotate(text, point, textcoords="offset points", fontsize=8, **_place(name))
    software = times.QUOTED_SOFTWARE.microseconds["encaps"]
    axes.axvline(software, color="grey", linestyle=":", label="the fastest software, on one core")
    axes.set(xlabel="microseconds for each ML-KEM-768 encapsulation", ylabel="equivalent slices")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(0.12)
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3, which="both")
    axes.legend()
    metadata = {"Date": None, "Creator": None, "Description": description()}
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kyberhdl"}):
        figure.savefig(picture := io.StringIO(), format="svg", metadata=metadata)
    return picture.getvalue()
