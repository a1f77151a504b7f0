"""ML-KEM.Encaps_internal (FIPS 203, Algorithms 17 and 14), drawn as a diagram."""

from typing import Any

from amaranth import Module, ResetInserter, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, connect, flipped

from ...._block import Block
from ....stream import Join, Stream, packet, stream_in, stream_out
from ....stream._delay import copy_of_reset
from ...profile import Plan
from .stages import Ciphertext, Coins, Matrix, Products, PublicKey, Stage, Vector

# The checks on a command's input, which are all high if it is good.
VERDICT = data.StructLayout({"m_fits": 1, "ek_fits": 1, "reduced": 1})


class Line(Block):
    """Gives a ``verdict``, a ``c`` and a ``key`` for each pair of packets at ``m`` and ``ek``.

    ::

                            ┌───────────────── t̂ ───────────────────┐
              ┌───────────┐ │     ┌────────┐                        ▼
        ek ─► │ PublicKey ├─┴ ρ ─►│ Matrix ├───────── Âᵀ ─────► ┌──────────┐   ┌────────────┐
              └─────┬─────┘       └────────┘                    │ Products ├──►│ Ciphertext ├─► c
                  H(ek)           ┌────────┐                    └──────────┘   └────────────┘
              ┌─────▼─────┐ ┌────►│ Vector ├───────── ŷ ────────────▲                ▲
        m ──► │   Coins   ├─┤     └────────┘                                         │
              └─────┬─────┘ └───────────────────── e₁, e₂ and m ─────────────────────┘
                    └─► key

    Every stage counts its words, and none knows of a command. So bad input is cut or padded to the
    right length, and runs like any other: the verdict says that its c and K must be dropped.

    Attributes
    ----------
    stages : dict
        By name.
    wipe_cycles : int
        So many cycles of ``wipe`` clear every secret, and rewind every stage.
    """

    m: Stream
    ek: Stream
    verdict: Stream
    c: Stream
    key: Stream
    wipe: Signal

    def __init__(self, plan: Plan) -> None:
        self.params = params = plan.programs[0].params
        self.stages: dict[str, Stage] = {
            "public_key": PublicKey(params, plan.width),
            "coins": Coins(params, plan.width),
            "matrix": Matrix(params),
            "vector": Vector(params, plan.arithmetic),
            "products": Products(params, plan.arithmetic),
            "ciphertext": Ciphertext(params, plan.width),
        }
        self.wipe_cycles = max(stage.wipe_cycles for stage in self.stages.values())
        super().__init__(
            dict.fromkeys(("m", "ek"), stream_in(packet(plan.width)))
            | dict.fromkeys(("c", "key"), stream_out(packet(plan.width)))
            | {"verdict": stream_out(VERDICT), "wipe": In(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for name, stage in self.stages.items():
            m.submodules[name] = ResetInserter(copy_of_reset(m, self.wipe, name=name))(stage)
        m.submodules.checks = checks = Join(VERDICT)
        stages: Any = self.stages.values()
        public_key, coins, matrix, vector, products, ciphertext = stages

        for source, sink in [
            (flipped(self.ek), public_key.ek),
            (flipped(self.m), coins.m),
            (public_key.digest, coins.digest),  # (K, r) ← G(m ‖ H(ek))
            (coins.key, flipped(self.key)),
            (public_key.rho, matrix.i),  # Â[i, j] ← SampleNTT(ρ ‖ j ‖ i)
            (coins.for_y, vector.i),  # ŷ ← NTT(SamplePolyCBD(PRF(r, N)))
            (matrix.o, products.matrix),  # NTT⁻¹(Âᵀ ∘ ŷ), and then NTT⁻¹(t̂ᵀ ∘ ŷ)
            (public_key.t, products.t),
            (vector.o, products.y),
            (products.o, ciphertext.products),  # u adds e₁, and v adds e₂ and μ
            (coins.for_e, ciphertext.for_e),
            (coins.message, ciphertext.message),
            (ciphertext.c, flipped(self.c)),
            (coins.fits, checks.i.m_fits),
            (public_key.fits, checks.i.ek_fits),
            (public_key.reduced, checks.i.reduced),
            (checks.o, flipped(self.verdict)),
        ]:
            connect(m, source, sink)
        return m
