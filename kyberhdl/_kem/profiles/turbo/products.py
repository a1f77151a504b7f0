"""Multiplies the vector by a whole row at once."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from ....memory import RAM
from ....polymul import RowMultiplier
from ....stream import Stream, coefficients, fires, stream_in, stream_out
from ....stream._delay import delayed
from ...profile import Plan
from ...program.programs import Program
from ...program.steps import Arithmetic, Row, Transform
from ...units.products import QUEUED_BEATS, READ_CYCLES, add_multiplier
from ...units.transformer import kept_layout
from ...units.unit import Unit, memory_wipe
from .matrix import ENTRY_PORTS, entries

_SOURCES = ["row", *ENTRY_PORTS]  # the ports that write to the columns, by falling priority
_KEY_PAGE = 0  # the secret one, so it is the first that a reset sweeps


def _places(program: Program, source: str) -> list[dict[str, int]]:
    """Where each polynomial of a source goes, and whether it ``fills`` the key's page."""
    if source in ENTRY_PORTS:
        places = entries(program, ENTRY_PORTS.index(source))
        return [{"page": 1 + row, "column": column} for row, column in places]
    k, keys = program.params.k, [step for step in program.of(Row) if step.key]
    return [{"page": _KEY_PAGE, "column": n, "fills": n == k - 1} for _ in keys for n in range(k)]


def _rows(program: Program) -> Iterator[dict[str, int]]:
    """The page of each row, and how many polynomials of each source it must wait for."""
    kept = keys = page = 0
    for step in program.of(Arithmetic):
        if isinstance(step, Transform):
            kept += 1
        elif isinstance(step, Row) and step.key:
            keys += 1
            yield {"page": _KEY_PAGE, "kept": kept, "row": keys * program.params.k}
        else:
            page += 1
            yield {"page": page, "kept": kept} | {
                port: sum(place["page"] <= page for place in _places(program, port))
                for port in ENTRY_PORTS
            }


class RowProducts(Unit):
    """Stores the vector that is ``kept``, and gives its ``product`` with each row.

    Each term of the product has a memory for its polynomial of the vector, and one for its column.
    A column's memory has a page of one polynomial for a key, which arrives at ``row``, and one
    for each row of the matrix::

                   column 0   column 1   column 2
        page 0     ŝ₀, t̂₀     ŝ₁, t̂₁     ŝ₂, t̂₂      t̂ waits until ŝ has been read
        page 1     sampler 0  sampler 1  sampler 0
        page 2     sampler 1  sampler 0  sampler 1
        page 3     sampler 0  sampler 1  sampler 0

    A beat of a page is read as soon as all its parts are written.
    """

    # A product that came too early would be zero, and leave its row's noise in the clear.
    guarded_control = r"(?!multiplier\.(beat|\w+\.)|w_|\w+_(places|beat)).*"

    kept: Any
    row: Stream
    product: Stream

    def __init__(self, plan: Plan) -> None:
        beat = coefficients(plan.lanes)
        self._multiplier = RowMultiplier(lanes=plan.lanes, terms=plan.largest_k, **plan.arithmetic)
        self._depth = (1 + plan.largest_k) * plan.beats
        ports = {"kept": In(kept_layout(plan)), "product": stream_out(beat)}
        brief = max(plan.beats, READ_CYCLES + self._multiplier._wipe_cycles, QUEUED_BEATS)
        super().__init__(
            plan,
            ports | dict.fromkeys(_SOURCES, stream_in(beat)),
            wipe_cycles=memory_wipe(max(self._depth, brief)),
            brief_wipe_cycles=memory_wipe(brief),
        )

    def elaborate(self, platform: Any) -> Module:
        m, plan, beat_layout = Module(), self.plan, coefficients(self.plan.lanes)
        m.submodules.multiplier = multiplier = self._multiplier
        reading = Signal()
        products, room = add_multiplier(m, multiplier, reading, zero_gaps=True)
        wiring.connect(m, self.cut(m, "products", products), wiring.flipped(self.product))
        table = self.play(m, "rows", ["page", "kept", *_SOURCES], _rows)
        rows = self.cut(m, "current_row", table.o)  # `reading` is too late to step the table
        beat, row = Signal(range(plan.beats)), rows.payload

        columns = []
        for n in range(plan.largest_k):
            vector = RAM(beat_layout, depth=plan.beats, memory=plan.memory)
            columns.append(column := RAM(beat_layout, depth=self._depth, memory=plan.memory))
            m.submodules[f"vector_{n}"], m.submodules[f"column_{n}"] = vector, column
            # The terms beyond a smaller k keep the zeros that the reset left in `r_data`.
            used = Const(1)
            if any(each.params.k <= n for each in plan.programs):
                used = Signal(name=f"used_{n}")
                m.d.sync += used.eq(self.run.k > n)
            m.d.comb += [
                vector.w_en.eq(self.kept.valid & (self.kept.index == n)),
                vector.w_addr.eq(self.kept.beat),
                vector.w_data.eq(self.kept.data),
                vector.r_en.eq(used),
                vector.r_addr.eq(beat),
                column.r_en.eq(used),
                column.r_addr.eq(Cat(beat, row.page)),
                multiplier.a.payload[n].eq(delayed(m, column.r_data, reset=True)),
                multiplier.b.payload[n].eq(delayed(m, vector.r_data)),
            ]

        key_read = fires(rows) & (row.page == _KEY_PAGE)
        writes = {"kept": self.kept.valid} | self._write(m, columns, key_read)
        available = []
        for source, write in writes.items():
            # A beat can be read once `written` exceeds `needed`. The count starts at one
            # polynomial, so a row that waits for no polynomial needs no special case.
            needed = Cat(beat, row[source])
            written = Signal(len(needed) + 1, init=plan.beats, name=f"{source}_written")
            m.d.sync += written.eq(written + write)
            available.append(written > needed)

        m.d.comb += [
            reading.eq(rows.valid & room & Cat(available).all()),
            rows.ready.eq(reading & beat.all()),
        ]
        with m.If(reading):
            m.d.sync += beat.eq(beat + 1)
        return m

    def _write(self, m: Module, columns: list[RAM], key_read: Value) -> dict[str, Value]:
        """Fill the columns. Returns for each source whether a beat of it is being written."""
        key_held, writes = Signal(), {}
        with m.If(key_read):
            m.d.sync += key_held.eq(0)
        claims: list[tuple[Value, Value, Value, Value]] = []
        for source in _SOURCES:
            port, fields = getattr(self, source), ["page", "column", "fills"]
            places = self.play(m, f"{source}_places", fields, partial(_places, source=source)).o
            place, beat = places.payload, Signal(range(self.plan.beats), name=f"{source}_beat")
            free = places.valid if source in ENTRY_PORTS else places.valid & ~key_held
            conflicts = Cat(wants & (column == place.column) for wants, column, _, _ in claims)
            claims.append((port.valid & free, place.column, Cat(beat, place.page), port.payload))

            writes[source] = Signal(name=f"{source}_writing")
            m.d.comb += [
                port.ready.eq(free & ~conflicts.any()),
                places.ready.eq(fires(port) & beat.all()),
            ]
            m.d.sync += writes[source].eq(fires(port))
            with m.If(fires(port)):
                m.d.sync += beat.eq(beat + 1)
            with m.If(fires(places) & place.fills):
                m.d.sync += key_held.eq(1)

        for n, ram in enumerate(columns):
            hits = [wants & (column == n) for wants, column, _, _ in claims]
            m.d.sync += ram.w_en.eq(Cat(hits).any())
            for hit, (_, _, address, data) in reversed([*zip([*hits[:-1], 1], claims)]):
                with m.If(hit):
                    m.d.sync += [ram.w_addr.eq(address), ram.w_data.eq(data)]
        return writes
