"""One layer of the pipelined transform: a row of butterflies that never stalls."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ..._block import Block
from ...butterfly import Butterfly
from ...memory import rom
from ...params import Q
from ...reduce._sums import lift
from ...stream._delay import delayed
from .architecture import Options, pick
from .twiddles import layer_twiddles

REDUCED = range(Q)
_RADIX_BITS = 12  # of Montgomery's reduction
_LOWEST_DIGIT = [n * pow(2, -_RADIX_BITS, Q) % Q for n in range(16)]
_THIRTEENS = [13 * n for n in range(16)]


class Layer(Block, ABC):
    """Butterflies on the two halves of ``i``, with their results in the halves of ``o``.

    ``twiddles`` and ``inverse`` come with ``i``. A ``bare`` layer has no output register, since the
    memory behind it stands in for one. ``clear`` is high from the second cycle of a reset.

    Attributes
    ----------
    tables : list of list of int
        For each direction that is built, the twiddle of each group of coefficients.
    ranges : list of range
        For each direction, the values that ``o`` can have.
    latency, flush_cycles : int
        The cycles from ``i`` to ``o``, and those of a reset until ``o`` is zero.
    """

    i: Any
    twiddles: Any
    inverse: Signal
    clear: Signal
    o: Any
    tables: list[list[int]]
    ranges: list[range]
    latency: int
    flush_cycles: int

    def __init__(self, lanes: int, given: Sequence[range]) -> None:
        super().__init__(
            {
                "i": In(data.ArrayLayout(union(given), lanes)),
                "twiddles": In(data.ArrayLayout(12, lanes // 2)),
                "inverse": In(1),
                "clear": In(1),
                "o": Out(data.ArrayLayout(union(self.ranges), lanes)),
            }
        )

    @abstractmethod
    def elaborate(self, platform: Any) -> Module: ...


class _BareButterfly(Butterfly):
    _output_stages = 0


class ExactLayer(Layer):
    """Made of ``Butterfly``, with any reducer, multiplier and depth. Every result is below q."""

    def __init__(self, options: Options, bits: Sequence[int], *, bare: bool) -> None:
        kind = _BareButterfly if bare else Butterfly
        self._butterflies = [options.butterfly(kind) for _ in range(options.lanes // 2)]
        self.tables = [
            layer_twiddles(bit, inverse=inverse, reducer=options.reducer)
            for bit, inverse in zip(bits, options.inverses)
        ]
        self.ranges = [REDUCED] * len(bits)
        self.latency = self._butterflies[0].latency
        self.flush_cycles = 1 + self.latency
        super().__init__(options.lanes, self.ranges)

    def elaborate(self, platform: Any) -> Module:
        m, half = Module(), len(self._butterflies)
        for n, butterfly in enumerate(self._butterflies):
            m.submodules[f"butterfly_{n}"] = butterfly
            # A butterfly of one kind has no `inverse`, and drops it.
            operands = Cat(self.i[n], self.i[half + n], self.twiddles[n], self.inverse)
            m.d.comb += [
                butterfly.i.payload.eq(operands),
                butterfly.o.ready.eq(1),
                Cat(self.o[n], self.o[half + n]).eq(butterfly.o.payload),
            ]
        return m


class LazyLayer(Layer):
    """Butterflies on signed values that are only congruent to the coefficients.

    Nothing is corrected, so each stage is one carry chain, with at most a LUT before it. The lanes
    x and y go through these stages, where the alternatives are forward | inverse::

        stage   1               2          3          4                5          after it
        y       y | y - x       DSP's in   DSP's out  two differences  r: sum     a = u + r | u
        x       x + x | x + y              u: halved                              b = u - r | -r

    r is the product over 2**12, by Montgomery's method with a table for each four bits. As
    13 * 256 = -1 modulo q, the upper two tables are small::

        (high * 2**12 + n₂ * 2**8 + n₁ * 2**4 + n₀) / 2**12 = high - 16 * 13 n₂ - 13 n₁ + n₀ / 2**12

    So |r| is at most q + |product| / 4096. The twiddles lie within q/2 of zero, which keeps every
    value within 15 bits. Each width follows from the ranges that the layer is ``given``, one for
    each direction. The ``final`` layer takes two more stages to bring its results below q.

    The product has a second register, which a Xilinx DSP needs for its full speed, and which an
    ECP5 spends on the wire. Only eight lanes go without it, since there cycles count most.
    """

    flush_cycles = 2

    def __init__(
        self,
        options: Options,
        bits: Sequence[int],
        given: Sequence[range],
        *,
        bare: bool,
        final: bool,
    ) -> None:
        self._inverses, self._bare, self._final = options.inverses, bare, final
        self.tables = [
            [_centred(w) for w in layer_twiddles(bit, inverse=inverse, reducer="montgomery")]
            for bit, inverse in zip(bits, options.inverses)
        ]
        products, results = zip(*map(_bounds, given, self.tables, options.inverses))
        self._products, self._results = union(products), union(results)
        self.ranges = [REDUCED] * len(bits) if final else list(results)
        self._product_stages = 1 if options.lanes == 8 else 2
        self.latency = 4 + self._product_stages + 2 * final + (not bare)
        super().__init__(options.lanes, given)

    def elaborate(self, platform: Any) -> Module:
        m, half = Module(), len(self.twiddles)
        inverse = self.inverse if len(self._inverses) > 1 else Value.cast(any(self._inverses))
        # Each result has its own copy of u and r, which the inverse clears if it is not wanted.
        unwanted = self.clear | delayed(m, inverse, 3 + self._product_stages, name="inverse")
        for n in range(half):
            x, y, w = self.i[n], self.i[half + n], self.twiddles[n].as_signed()
            operand = y - Mux(inverse, x, 0) if any(self._inverses) else y
            total = x + pick(inverse, [y if each else x for each in self._inverses])
            r = self._product(m, operand, w)
            u = self._halved(m, total if any(self._inverses) else x.shift_left(1))
            a = _unless(m, self.clear, u, "u") + _unless(m, unwanted, r, "r")
            b = _unless(m, unwanted, u, "u") - _unless(m, self.clear, r, "r")
            m.d.comb += [self.o[n].eq(self._ended(m, a)), self.o[half + n].eq(self._ended(m, b))]
        return m

    def _product(self, m: Module, operand: Value, w: Value) -> Value:
        """Congruent to ``operand * w / 2**12``, at the end of stage 4."""
        factors = delayed(m, operand, 2, name="operand"), delayed(m, w, 2, name="twiddle")
        product = delayed(m, factors[0] * factors[1], self._product_stages, name="product")
        high, digits = product[_RADIX_BITS:].as_signed(), [product[n : n + 4] for n in (0, 4, 8)]
        low = rom(m, 12, _LOWEST_DIGIT, digits[0]) - rom(m, 8, _THIRTEENS, digits[1])
        high = Cat(high[:4], high[4:].as_signed() - rom(m, 8, _THIRTEENS, digits[2])).as_signed()
        total = delayed(m, low, name="low") + delayed(m, high, name="high")
        return _within(m, self._products, total)

    def _halved(self, m: Module, total: Value) -> Value:
        """Congruent to ``total / 2``, and in ``-q+1 .. 4095``, at the end of stage 4."""
        total = delayed(m, total, 2, name="total")
        half = _folded(m, total, kept=range(1, 13))
        return delayed(m, half, 1 + self._product_stages, name="half")

    def _ended(self, m: Module, value: Value) -> Value:
        value = _within(m, self._results, value)
        if self._final:
            folded = _folded(m, delayed(m, value, name="result"), kept=range(11))
            value = lift(_unless(m, self.clear, folded, "folded"))
        return delayed(m, value, int(not self._bare), name="result")


def union(ranges: Sequence[range]) -> range:
    return range(min(each.start for each in ranges), max(each.stop for each in ranges))


def _centred(x: int) -> int:
    return (x + Q // 2) % Q - Q // 2


def _bounds(given: range, twiddles: Sequence[int], inverse: bool) -> tuple[range, range]:
    """The range of r, and that of both results."""
    spread = given[-1] - given[0]
    operands = (-spread, spread) if inverse else (given[0], given[-1])
    highs = [operand * w >> _RADIX_BITS for operand in operands for w in twiddles]
    least, most = min(highs) - 17 * max(_THIRTEENS), max(highs) + max(_LOWEST_DIGIT)
    u, r, negated = range(1 - Q, 2**12), range(least, most + 1), range(-most, 1 - least)
    if inverse:
        return r, union([u, negated])
    either = union([r, negated])
    return r, range(u[0] + either[0], u[-1] + either[-1] + 1)


def _folded(m: Module, x: Value, *, kept: range) -> Value:
    """The bits ``kept`` of ``x``, plus the residue in ``-q+1 .. 0`` of its other bits.

    That is congruent to ``x / 2**kept.start``.
    """
    others = [n for n in range(len(x)) if n not in kept]
    weights = [pow(2, n - kept.start, Q) for n in others]
    if x.shape().signed:
        weights[-1] *= -1
    sums = (
        sum(weight for bit, weight in enumerate(weights) if entry >> bit & 1)
        for entry in range(2 ** len(others))
    )
    excess = rom(m, 12, (-each % Q for each in sums), Cat(x[n] for n in others))
    return _within(m, signed(13), x[kept.start : kept.stop] - excess)


def _within(m: Module, shape: Any, value: Value) -> Value:
    """``value``, which is known to fit a narrower ``shape``."""
    narrow = Signal(shape)
    m.d.comb += narrow.eq(value)
    return narrow


def _unless(m: Module, cleared: Value, value: Value, name: str) -> Value:
    """A register. Synthesis gives ``cleared`` to its reset pin, so that takes no LUT."""
    return delayed(m, Mux(cleared, 0, value), name=name)
