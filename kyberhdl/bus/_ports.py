"""What the adapters of a KEM share: which of its ports they serve, and which they lead out."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from amaranth import Module, ResetInserter, Value
from amaranth.lib import wiring

from .._kem.secrets import KeySink, RandomSource
from .._protocol import INPUTS, OUTPUTS, CoreDescription, description_of
from ..errors import check_option
from ..params import SEED_BYTES
from ..stream import Stream, packet, stream_in, stream_out
from ..stream._handshake import link

Secrets = Literal["bus", "ports", "sealed"]
SECRETS: tuple[Secrets, ...] = get_args(Secrets)
SERVED = ("cmd", *INPUTS, *OUTPUTS, "status")


def check_core(adapter: str, core: Any, secrets: str) -> CoreDescription:
    check_option("secrets", secrets, SECRETS)
    if (description := description_of(core)) is None:
        raise ValueError(f"{adapter} needs a KEM core, not a {type(core).__name__}")
    description.need_plain_secrets(adapter)
    return description


def other_ports(core: Any) -> dict[str, wiring.Member]:
    """The ports that no bus reaches, such as ``i_mask``. An adapter has them under their names."""
    return {name: member for name, member in core.signature.members.items() if name not in SERVED}


def lead_out(m: Module, adapter: Any, block: Any, ports: Mapping[str, wiring.Member]) -> None:
    """Connect some ``ports`` of a ``block`` in the ``adapter`` to the adapter's own."""
    for name, member in ports.items():
        inner, outer = getattr(block, name), getattr(adapter, name)
        if member.is_signature:
            wiring.connect(m, wiring.flipped(outer), inner)
        else:
            m.d.comb += inner.eq(outer) if member.flow == wiring.In else outer.eq(inner)


def link_core(m: Module, host: Any, core: Any) -> None:
    """Connect the six streams of a ``host`` to those of a ``core``, inside an ``m.If`` or not."""
    for name in ("cmd", *INPUTS):
        link(m, getattr(host, name), getattr(core, name))
    for name in (*OUTPUTS, "status"):
        link(m, getattr(core, name), getattr(host, name))


def secret_ports(width: int, secrets: str) -> dict[str, wiring.Member]:
    """The ports that carry the secrets which the bus does not."""
    return {
        "bus": {},
        "ports": {"i_secret": stream_in(packet(width)), "o_secret": stream_out(packet(width))},
        "sealed": {"random": stream_in(width), "key": stream_out(8 * SEED_BYTES)},
    }[secrets]


def secret_ends(
    m: Module, adapter: Any, core: Any, *, draws: Any, reset: Any = 0
) -> tuple[Stream, Stream]:
    """Where secret packets come from and go to, behind the adapter's ``secret_ports``.

    ``draws`` says whether the command at the ``cmd`` of ``core`` will take its packet from there.
    """
    if adapter.secrets == "ports":
        return adapter.i_secret, adapter.o_secret
    width = core.description.width
    source, sink = RandomSource(width=width), KeySink(width=width)
    m.submodules.source = ResetInserter(Value.cast(reset))(source)
    m.submodules.sink = ResetInserter(Value.cast(reset))(sink)
    source._watch(m, core, draws)
    sink._watch(m, core)
    wiring.connect(m, wiring.flipped(adapter.random), source.i)
    wiring.connect(m, sink.o, wiring.flipped(adapter.key))
    return source.o, sink.i


def cut_short(m: Module, port: Stream) -> None:
    """Offer a packet of one word of zeros. It is too short for any op, which gets BAD_LENGTH."""
    m.d.comb += [port.valid.eq(1), port.payload.last.eq(1)]
