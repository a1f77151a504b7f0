"""Delay registers."""

from typing import Any

from amaranth import Const, Module, Signal, Value


def delayed(
    m: Module, value: Any, cycles: int = 1, *, name: str = "delayed", reset: bool = False
) -> Any:
    """``value``, ``cycles`` cycles later. A view keeps its layout, and a constant stays one.

    Unless they ``reset``, the registers map to shift-register LUTs and into DSPs. Inside an
    ``m.If`` they move only while its condition holds.
    """
    if isinstance(value, Const):
        return value
    for _ in range(cycles):
        later = Signal(value.shape(), reset_less=not reset, name=name)
        m.d.sync += later.eq(value)
        value = later
    return value


def copy_of_reset(m: Module, reset: Value, *, name: str) -> Signal:
    """``reset``, a cycle later, for one part of a design: one net to all would limit the clock.

    The copy toggles when it differs from ``reset``, or synthesis would merge it with the others.
    """
    copy = Signal(init=1, name=f"{name}_reset")
    with m.If(copy != reset):
        m.d.sync += copy.eq(~copy)
    return copy
