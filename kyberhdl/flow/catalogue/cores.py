"""The two KEM cores."""

from collections.abc import Iterator
from itertools import cycle
from random import Random
from typing import Any

from ...kem import KEM
from ...params import ML_KEM_512, ML_KEM_768, ML_KEM_1024
from ...protocol import Op, Status
from ...sim.streams import to_packet
from ..exchanges import core_cycles, exchange, rejection, simulate
from .design import Design, Job


def _self_test(core: Any, options: Any, rng: Random) -> Iterator[Job]:
    """In each parameter set, every op of the core and a rejection; at last ``ZEROIZE``."""
    for params, slot in zip(core.params, cycle(reversed(range(core.key_slots)))):
        commands = [*exchange(params, core.ops, rng), *rejection(params, core.ops, rng)]
        for op, status, packets in commands:
            job: Job = {port: to_packet(data, core.width) for port, data in packets.items()}
            yield job | {"cmd": [{"op": op, "k": params.k, "slot": slot}], "status": [status]}
    yield {"cmd": [{"op": Op.ZEROIZE}], "status": [Status.OK]}


def _cycles(design: Design) -> dict[str, Any]:
    return core_cycles(simulate(design.options))


DESIGNS = [
    Design(
        "kem-fast",
        "KEM in the fewest cycles",
        KEM,
        _self_test,
        _cycles,
        {"params": ML_KEM_768, "profile": "fast", "width": 64},
        test_jobs=None,
    ),
    Design(
        "kem-compact",
        "KEM in the least area",
        KEM,
        _self_test,
        _cycles,
        {"params": (ML_KEM_512, ML_KEM_768, ML_KEM_1024), "profile": "compact", "width": 32},
        test_jobs=None,
    ),
]
