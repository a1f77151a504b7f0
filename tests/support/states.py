"""Compare and copy whole simulations as bytes, for sweeps that do so in every cycle."""

from ctypes import c_char
from weakref import WeakKeyDictionary

_VIEWS = WeakKeyDictionary()


def views(bench):
    """The bytes of every register and memory, by name, where the simulation keeps them."""
    if bench not in _VIEWS:
        _VIEWS[bench] = {name: _view(bench._signals[name]) for name in bench.state()}
    return _VIEWS[bench]


def copy_state(source, target):
    for mine, theirs in zip(views(target).values(), views(source).values(), strict=True):
        mine[:] = theirs
    target._settled = False


def _view(member):
    words = 2 if member.kind == "wire" else member.depth  # a register: this cycle's, and the next
    return memoryview((c_char * (4 * member.chunks * words)).from_address(member.address)).cast("B")
