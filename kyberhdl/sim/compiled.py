"""A bench on CXXRTL: hundreds of times as fast as Amaranth's simulator, after a compilation."""

import ctypes
import re
import weakref
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import byref, c_bool, c_char_p, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

from amaranth import ClockDomain, Module, Signal
from amaranth.back import rtlil  # pyright: ignore[reportAttributeAccessIssue]
from amaranth.hdl._ir import PortDirection

from ..errors import check_option
from .bench import FULL_SPEED, PATIENCE, Bench, StreamError, Traffic
from .compiler import library

__all__ = ["CompiledBench", "sweep"]

_RUNNING, _FINISHED, _HUNG, _BROKEN = range(4)
_BURST = 4096  # cycles in one call of the harness, between which Ctrl-C works
_FOREVER = 2**63
_LOADED: "weakref.WeakKeyDictionary[Any, dict[Any, ctypes.CDLL]]" = weakref.WeakKeyDictionary()


def _structure(*groups: tuple[Any, str]) -> Any:
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


_Stream = _structure(
    (c_void_p, "valid ready payload held words cycles"),
    (c_uint64, "width chunks count moved pause random"),
    (c_bool, "is_input waits_for_valid offered awaited broken"),
)
_Probe = _structure((c_void_p, "signal samples"), (c_uint64, "chunks"))
_Bench = _structure(
    (c_void_p, "design previous_clock until streams probes"),
    (c_uint64, "stream_count probe_count cycle idle patience"),
    (c_bool, "has_feedback"),
)
_Member = _structure((c_char_p, "description"), (c_size_t, "offset depth"))


@dataclass(frozen=True)
class _Signal:
    """A ``value`` (logic), ``wire`` (register) or ``memory``, in 32-bit chunks at ``address``."""

    kind: str
    width: int
    depth: int
    address: int

    @property
    def chunks(self) -> int:
        return -(-self.width // 32)

    def read(self) -> list[int]:
        data = ctypes.string_at(self.address, 4 * self.chunks * self.depth)
        return _integers(data, self.chunks)

    def write(self, *words: int) -> None:
        data = _bytes((word % 2**self.width for word in words), self.chunks)
        ctypes.memmove(self.address, data, len(data))


class CompiledBench(Bench):
    """Any component, compiled. Beyond its streams, ``bench[name]`` reads a signal or sets an input.

    Inner signals have names such as ``sponge.i__valid``. Every register and memory is among the
    ``signals``; logic only if it matches one of the ``probes``, which may have ``*`` and ``?``.
    ``key`` is for this package's own designs: see ``compiler.library``.
    """

    def __init__(self, dut: Any, *, probes: Sequence[str] = (), key: str | None = None) -> None:
        super().__init__(dut)
        known = _LOADED.setdefault(dut, {})
        if tuple(probes) not in known:
            path = library(lambda: self._netlist(dut), probes, key)
            known[tuple(probes)] = ctypes.CDLL(str(path))
        self._harness = known[tuple(probes)]
        self._harness.memory_data.restype = c_void_p
        self._streams = (_Stream * (len(self.inputs) + len(self.outputs)))()
        self._bench = _Bench(streams=ctypes.addressof(self._streams))
        self._harness.create(byref(self._bench))
        weakref.finalize(self, self._harness.destroy, byref(self._bench))

        members = dict(self._members())
        self._reset = members["rst"]
        self._no_clock = ctypes.c_uint32()  # for a design without registers
        edge = members.get("prev_clk")
        self._bench.previous_clock = edge.address if edge else ctypes.addressof(self._no_clock)
        members["clk"].write(1)
        self._harness.settle(byref(self._bench))
        self._signals = {
            name.removeprefix(prefix): signal
            for prefix in ("$", "dut.", "port__")
            for name, signal in members.items()
            if name.startswith(prefix) and signal.width
        }
        for name, (value, is_input) in self._ports.items():
            if is_input:
                self[name] = value.init if isinstance(value, Signal) else 1

        self._attached: dict[str, Any] = {}
        self._buffers: dict[str, tuple[array[int], array[int]]] = {}
        self._held: list[array[int]] = []
        self._recordings: list[tuple[array[int], int, list[int]]] = []

    @property
    def cycle(self) -> int:
        return self._bench.cycle

    @property
    def signals(self) -> list[str]:
        """The names that can be read and recorded."""
        return list(self._signals)

    def __getitem__(self, name: str) -> Any:
        """The bits of a signal now, or the list of a memory's words."""
        if not self._settled:
            self._harness.settle(byref(self._bench))
            self._settled = True
        signal = self._signal(name)
        return signal.read() if signal.kind == "memory" else signal.read()[0]

    def __setitem__(self, name: str, value: int) -> None:
        if not self._ports.get(name, (None, False))[1]:
            raise KeyError(f"{name!r} is not an input port")
        self._signals[name].write(value)
        self._settled = False

    def state(self) -> dict[str, Any]:
        """Every register and memory, by name."""
        return {name: self[name] for name, each in self._signals.items() if each.kind != "value"}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Set some registers and memories, as ``state`` gives them."""
        for name, value in state.items():
            signal = self._signal(name)
            if signal.kind == "memory":
                check_option(f"the length of {name}", len(value), (signal.depth,))
                signal.write(*value)
            elif signal.kind == "wire":
                signal.write(value, value)  # this cycle's, and the next if it is not loaded
            else:
                raise KeyError(f"{name!r} is not a register or a memory")
        self._settled = False

    @contextmanager
    def record(self, names: Iterable[str]) -> Iterator[dict[str, list[int]]]:
        """Gives a list for each signal, which gets its value in each cycle of the ``with``."""
        if self._recordings:
            raise RuntimeError("one recording must end before the next starts")
        traces: dict[str, list[int]] = {name: [] for name in names}
        probes = (_Probe * len(traces))()
        try:
            for probe, (name, trace) in zip(probes, traces.items()):
                signal = self._signal(name)
                samples = _zeros("I", _BURST * signal.chunks)
                probe.signal, probe.chunks = signal.address, signal.chunks
                probe.samples = _address(samples)
                self._recordings.append((samples, signal.chunks, trace))
            self._bench.probes, self._bench.probe_count = ctypes.addressof(probes), len(probes)
            yield traces
        finally:
            self._bench.probe_count, self._recordings = 0, []

    def run(self, *ports: str, until: str | None = None, patience: int = PATIENCE) -> None:
        for port in ports:
            check_option("port", port, self._attached)
        if self._unfinished(ports) or (until and not ports):
            self._advance(_FOREVER, ports, until, patience)

    def step(self, cycles: int = 1) -> None:
        self._advance(cycles, (), None, _FOREVER)

    def reset(self, cycles: int = 1) -> None:
        self._reset.write(1)
        for _ in range(cycles):
            for stream in self._attached.values():
                stream.count, stream.offered = stream.moved, False
            self.step()
        for stream in self._attached.values():
            stream.offered = False
        self._reset.write(0)

    def moved(self, port: str) -> tuple[list[int], list[int]]:
        check_option("port", port, self._attached)
        stream, (words, cycles) = self._attached[port], self._buffers[port]
        data = words[: stream.moved * stream.chunks].tobytes()
        return _integers(data, stream.chunks), cycles[: stream.moved].tolist()

    def _send(self, port: str, words: list[int], traffic: Traffic) -> None:
        data = _bytes(words, self._signals[f"{port}__payload"].chunks)
        self._load(port, array("I", data), traffic)

    def _accept(self, port: str, count: int, traffic: Traffic) -> None:
        self._load(port, _zeros("I", count * self._signals[f"{port}__payload"].chunks), traffic)

    def _load(self, port: str, words: "array[int]", traffic: Traffic) -> None:
        stream = self._attached.get(port) or self._attach(port)
        cycles = _zeros("Q", len(words) // stream.chunks)
        self._buffers[port] = words, cycles
        stream.words, stream.cycles = _address(words), _address(cycles)
        stream.count, stream.moved = len(cycles), 0
        rng = traffic.generator(port)
        stream.random = rng.getrandbits(64)
        stream.pause = int(2**32 * (traffic.gaps if stream.is_input else traffic.stalls))
        stream.waits_for_valid = traffic.stalls > 0 and rng.random() < 0.25
        if stream.is_input:
            stream.offered = False

    def _attach(self, port: str) -> Any:
        stream = self._attached[port] = self._streams[len(self._attached)]
        for part in ("valid", "ready", "payload"):
            setattr(stream, part, self._signals[f"{port}__{part}"].address)
        payload = self._signals[f"{port}__payload"]
        self._held.append(_zeros("I", payload.chunks))
        stream.width, stream.chunks = payload.width, payload.chunks
        stream.held, stream.is_input = _address(self._held[-1]), port in self.inputs
        self._bench.stream_count = len(self._attached)
        return stream

    def _advance(self, cycles: int, ports: Sequence[str], until: str | None, patience: int) -> None:
        bench, end, outcome = self._bench, self.cycle + cycles, _RUNNING
        bench.until = self._signal(until).address if until else None
        bench.idle, bench.patience, self._settled = 0, patience, False
        for port, stream in self._attached.items():
            stream.awaited = port in ports
        while outcome == _RUNNING and (start := bench.cycle) < end:
            outcome = self._harness.run(byref(bench), c_uint64(min(_BURST, end - start)))
            for samples, chunks, trace in self._recordings:
                trace += _integers(samples[: (bench.cycle - start) * chunks].tobytes(), chunks)
        if outcome == _HUNG:
            raise StreamError.hung(patience, self._unfinished(ports) or [str(until)])
        if outcome == _BROKEN:
            port = next(port for port, stream in self._attached.items() if stream.broken)
            raise StreamError.withdrawn(f"in cycle {self.cycle - 1}, a word at {port}")

    def _unfinished(self, ports: Sequence[str]) -> list[str]:
        return [port for port in ports if self._attached[port].moved < self._attached[port].count]

    def _signal(self, name: str) -> _Signal:
        if name not in self._signals:
            raise KeyError(f"{name!r} is not a port, a register, a memory or among the probes")
        return self._signals[name]

    def _netlist(self, dut: Any) -> str:
        top = Module()
        sync: Any = ClockDomain("sync")
        top.domains.sync = sync
        top.submodules.dut = dut
        ports = [("clk", sync.clk, PortDirection.Input), ("rst", sync.rst, PortDirection.Input)]
        for name, (value, is_input) in self._ports.items():
            pin = Signal(max(1, len(value)), name=f"port__{name}")
            ports.append((pin.name, pin, PortDirection.Input if is_input else PortDirection.Output))
            if not is_input:
                top.d.comb += pin.eq(value)
            elif isinstance(value, Signal):
                top.d.comb += value.eq(pin)
        return rtlil.convert(top, ports=ports, emit_src=False)

    def _members(self) -> Iterator[tuple[str, _Signal]]:
        table = ctypes.cast(self._harness.members, ctypes.POINTER(_Member))
        for member in takewhile(lambda member: member.description, iter(table)):
            kind, width, name = member.description.decode().split()
            address = self._bench.design + member.offset
            if kind == "memory":
                address = self._harness.memory_data(c_void_p(address))
            yield _demangle(name), _Signal(kind, int(width), member.depth, address)


def sweep(dut: Any, words: Iterable[int], *, i: str = "i", o: str = "o") -> "array[int]":
    """The word that a block gives for each of millions of ``words``, as plain bits.

    ``words`` is typically a ``range``. Payloads are of up to 64 bits. Compare the result with
    another ``array`` in one ``==``, or hand it to NumPy.
    """
    bench, words = CompiledBench(dut), iter(words)
    codes = []
    for port, streams in ((i, bench.inputs), (o, bench.outputs)):
        check_option("port", port, streams)
        payload = bench._signals[f"{port}__payload"]
        check_option(f"the width of {port}", payload.width, range(1, 65))
        codes.append("I" if payload.chunks == 1 else "Q")
    results = array(codes[1])
    while batch := array(codes[0], islice(words, 2**18)):
        bench._load(i, array("I", batch.tobytes()), FULL_SPEED)
        bench.accept(o, len(batch))
        bench.run(i, o)
        results.frombytes(bench._buffers[o][0].tobytes())
    return results


def _demangle(name: str) -> str:
    """Undo CXXRTL's spelling: ``p_`` is a public name, ``i_`` a ``$``, and ``_2e_`` a dot."""
    name = re.sub(
        r"^(?:memory_)?(prev_)?([pi])_", lambda m: f"{m[1] or ''}{'$' * (m[2] == 'i')}", name
    )
    return re.sub(r"_([0-9a-f]{2})?_", lambda m: chr(int(m[1], 16)) if m[1] else "_", name)


def _zeros(code: str, count: int) -> "array[int]":
    return array(code, [0]) * count


def _address(buffer: "array[int]") -> int:
    return buffer.buffer_info()[0]


def _bytes(words: Iterable[int], chunks: int) -> bytes:
    return b"".join([word.to_bytes(4 * chunks, "little") for word in words])


def _integers(data: bytes, chunks: int) -> list[int]:
    if chunks <= 2:
        return array("I" if chunks == 1 else "Q", data).tolist()
    size = 4 * chunks
    return [int.from_bytes(data[n : n + size], "little") for n in range(0, len(data), size)]
