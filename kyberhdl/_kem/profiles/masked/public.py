"""The public side, which holds no secret: the compact core's units, and two of its own."""

from collections.abc import Iterator, Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Value

from ....codec import ByteDecode, Decompress
from ....keccak import Sponge
from ....masked import Join
from ....masked._gadget import times_fraction
from ....params import N, Q
from ....stream import Pipeline, Split, Stream, coefficients, packet, stream_in, stream_out
from ....stream._handshake import link
from ...profile import Plan
from ...program.programs import Program
from ...program.steps import Arithmetic, Packed
from ...units.hasher import MatrixHasher
from ...units.output import Output
from ...units.results import Results
from ...units.rows import Rows
from ...units.shared_store import SharedStore
from ...units.unit import Extent, Unit
from .arithmetic import BOUNDS
from .places import SHARE_BITS, channel, public_plan
from .store import STORE_PORTS
from .unit import BEAT, WORD, Group, add_switch

_PORTS = ("o", "accepted", "bad_key", "malformed", "rho_shares", "published", "unpacked", "bounds")


def public_side(plan: Plan, clients: Sequence[Unit]) -> tuple[Unit, Extent]:
    """The public side as one unit, and its store's extent. That store serves ``clients`` too."""
    public = public_plan(plan)
    units: dict[str, Unit] = {
        "hasher": MatrixHasher(public, Sponge(width=plan.word, architecture="inplace")),
        "ciphertext": _Ciphertext(plan),
        "results": Results(public),
        "rows": Rows(public),
        "output": Output(public),
        "joins": _Joins(plan),
    }
    units["store"] = store = SharedStore(public, [*units.values(), *clients], idle_cycles=0)
    channels = [each.name for unit in clients for each in (*unit.reads, *unit.writes)]
    ports = {name: name for name in (*_PORTS, *STORE_PORTS, *channels)}
    ports |= {"public_row": "row", "public_busy": "busy", "public_sweep": "sweep"}
    assert store.extent
    return Group(plan, units, ports), store.extent


class _Joins(Unit):
    """Joins the results that go to the public side: ρ, and what is ``published``."""

    rho_shares: Stream
    rho: Stream
    published: Stream
    result: Stream

    def __init__(self, plan: Plan) -> None:
        ports = {"rho_shares": stream_in(WORD), "published": stream_in(BEAT)}
        ports["result"] = stream_out(coefficients(plan.lanes))
        ports["o_secret"] = stream_in(
            packet(plan.width)
        )  # ends a port that `Output` never uses here
        super().__init__(plan, ports, writes=[channel("rho")])

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.seed = seed = Join(width=SHARE_BITS)
        m.submodules.samples = samples = Join(lanes=self.plan.lanes)
        link(m, self.rho_shares, seed.i)
        link(m, seed.o, self.rho)
        link(m, self.published, samples.i)
        link(m, samples.o, self.result)
        return m


def _polynomials(program: Program) -> Iterator[dict[str, int]]:
    """The ciphertext's polynomials: first those to decrypt (way 0), then those to compare."""
    steps = program.of(Arithmetic)
    yield from ({"way": 0, "d": s.operand.d} for s in steps if isinstance(s.operand, Packed))
    yield from ({"way": 1, "d": s.result.d} for s in steps if s.result and s.compared)


def _turns(program: Program) -> list[dict[str, int]]:
    return [{"way": each["way"], "shift": 12 - each["d"]} for each in _polynomials(program)]


def _ds(program: Program) -> list[int]:
    return [each["d"] for each in _polynomials(program)]


def _operand_ds(program: Program) -> list[int]:
    return [each["d"] for each in _polynomials(program) if each["way"] == 0]


class _Ciphertext(Unit):
    """Reads the ``ciphertext`` twice in ``DECAPS``.

    For decryption it gives the decompressed coefficients as ``unpacked``. For the comparison it
    gives the ``bounds`` of each value: the interval of all coefficients that compress to it.
    """

    ciphertext: Stream
    unpacked: Stream
    bounds: Stream

    def __init__(self, plan: Plan) -> None:
        ports = {"unpacked": stream_out(coefficients(1)), "bounds": stream_out(BOUNDS)}
        super().__init__(plan, ports, reads=[channel("ciphertext")])

    def elaborate(self, platform: Any) -> Module:
        m, ds = Module(), self.plan.choices(_ds, 4)
        decoder, decompress = (
            ByteDecode(d=ds, lanes=1, width=self.plan.word),
            Decompress(d=ds, lanes=1),
        )
        split = Split(decoder.o.payload.shape(), pattern="cmd", beats=N)
        self.steer(m, "decoder", decoder, _ds)
        self.steer(m, "decompress", decompress, _operand_ds)
        entry = add_switch(m, self, "split", split, ["shift"], _turns)
        link(m, self.ciphertext, decoder.i)
        link(m, decoder.o, split.i)
        link(m, split.o[0], decompress.i)
        link(m, decompress.o, self.unpacked)

        pipeline, value = Pipeline(m, split.o[1], self.bounds, 3), split.o[1].payload[0]
        # Shift a value of d bits up to a 12-bit fraction. `entry` survives a reset but `valid` does
        # not, so a wipe flushes the pipeline with a constant.
        shift = Mux(split.cmd.valid, entry.shift, 0)
        fraction = pipeline.register((value << shift)[:12], name="fraction")
        half_step = pipeline.register((Value.cast(1) << shift)[1:13], name="half_step")
        # As in `compression_interval`, the bounds lie half a step to either side.
        ends = (fraction - half_step, fraction + half_step)
        bounds = Cat(times_fraction(Q, pipeline.register(end[:12], name="end")) for end in ends)
        m.d.comb += self.bounds.payload.eq(pipeline.register(bounds, name="both_bounds"))
        return m
