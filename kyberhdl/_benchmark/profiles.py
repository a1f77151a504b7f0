"""What the benchmark knows of each kind of core: what limits its speed, and what to draw."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._kem.profile import Profile
from .._kem.profiles import COMPACT, FAST, MASKED, PIPELINE, TINY, TURBO
from .._kem.profiles.compact import BUTTERFLIES
from .._kem.profiles.turbo.matrix import SAMPLERS


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How a core is compared and drawn.

    Attributes
    ----------
    like_the_papers
        Whether the papers built the same kind of core, so that their figures compare with its own.
    sponges, multipliers
        The round-a-cycle permutations and the shared multipliers that put a floor under its
        cycles. They are 0 where they put none.
    probes
        The rows of its timeline. A row is busy while all its signals, named by their paths in the
        machine or the line, have these values.
    """

    like_the_papers: bool = False
    sponges: int = 0
    multipliers: int = 0
    probes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


def traits(profile: Profile) -> Traits:
    """They follow from the units, so a profile that only changes sizes has its original's."""
    return _TRAITS.get(profile.units, Traits())


def _moving(stream: str) -> dict[str, int]:
    """The probe that is busy when a word moves on ``stream``."""
    return {f"{stream}__valid": 1, f"{stream}__ready": 1}


_SPONGE = {"Keccak": {"hasher.sponge.advance": 1, "hasher.sponge.load": 0}}
_NTT = {"NTT in": _moving("datapath.ntt.i"), "NTT out": _moving("datapath.ntt.o")}
_CODECS = {
    "CBD, decode": _moving("operands.polynomials.o"),
    "encode": _moving("results.polynomials.i"),
}
_TRAITS = {
    FAST.units: Traits(
        like_the_papers=True,
        sponges=1,
        probes={
            **_SPONGE,
            "Parse": _moving("hasher.sampler.parse.i"),
            **_NTT,
            "product": _moving("rows.buffer.o"),
            **_CODECS,
        },
    ),
    COMPACT.units: Traits(
        like_the_papers=True,
        sponges=1,
        multipliers=BUTTERFLIES,
        probes={
            "Keccak": {"hasher.sponge.by_lanes.state.i__ready": 0},
            "Parse": _moving("hasher.sampler.parse.i"),
            "butterflies": {"datapath.engine.sequencer.go": 1},
            "product": _moving("rows.buffer.o"),
            **_CODECS,
        },
    ),
    TURBO.units: Traits(
        like_the_papers=True,
        sponges=1 + SAMPLERS,
        probes={
            **_SPONGE,
            **{f"sampler {n}": _moving(f"matrix.sampler_{n}.o") for n in range(SAMPLERS)},
            **_NTT,
            "product": _moving("products.queue.i"),
            **_CODECS,
        },
    ),
    PIPELINE.units: Traits(
        probes={
            "H(ek)": _moving("public_key.sponge.i"),
            "first sampler": _moving("matrix.sampler_0.o"),
            "G, PRF": _moving("coins.sponge.o"),
            "NTT in": _moving("vector.ntt.i"),
            "NTT out": _moving("vector.ntt.o"),
            "matrix rows": _moving("products.matrix"),
            "t row": _moving("products.t"),
            "inverse NTT out": _moving("products.o"),
        }
    ),
    TINY.units: Traits(
        probes={
            "Keccak": {"processor.sponge.state.permuting": 1},
            "multiplier": {"processor.engine.issuing": 1},
            "unpack": _moving("processor.engine.i"),
            "pack": {"processor.engine.o__valid": 1},
        }
    ),
    MASKED.units: Traits(
        multipliers=BUTTERFLIES,
        probes={
            "masked Keccak": {"hasher.sponge.permuting": 1},
            "Parse": _moving("public.hasher.sampler.parse.i"),
            "CBD": _moving("operands.sampler.o"),
            "butterflies": {"datapath.twins.share0.engine.sequencer.go": 1},
            "product": _moving("datapath.twins.row"),
            "interval test": _moving("results.test.o"),
            "encode": _moving("public.results.polynomials.i"),
        },
    ),
}
