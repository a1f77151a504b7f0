"""The ports that every architecture of the transform has."""

from amaranth.lib import enum, wiring

from ..errors import check_option
from ..stream import coefficients, stream_in, stream_out

BUTTERFLY_KINDS = {"forward": "ct", "inverse": "gs", "both": "both"}  # by direction


class Direction(enum.Enum, shape=1):
    """Which way one polynomial is transformed."""

    FORWARD = 0
    INVERSE = 1


def transform_ports(*, lanes: int, direction: str) -> dict[str, wiring.Member]:
    """Check the two options, and give ``i``, ``o`` and, for both directions, ``cmd``."""
    check_option("lanes", lanes, (2, 4))
    check_option("direction", direction, BUTTERFLY_KINDS)
    ports = {"i": stream_in(coefficients(lanes)), "o": stream_out(coefficients(lanes))}
    return ports | ({"cmd": stream_in(Direction)} if direction == "both" else {})
