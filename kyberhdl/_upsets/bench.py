"""A compiled core whose whole state is one string of bytes, to be kept, compared and put back."""

import json
from ctypes import addressof, c_char, c_uint32, sizeof
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from .. import _tools as tools
from ..flow._netlist import read_top
from ..sim import _cxxrtl as cxxrtl
from ..sim import _harness as c
from ..sim._compiled import CompiledBench
from ..sim._kem import _PROBES
from ..sim._netlist import to_rtlil
from . import targets
from .targets import Targets, find_targets


class Flip(NamedTuple):
    """A ``bit`` of a register, or of a memory's ``word``, is inverted before ``cycle``."""

    signal: str
    word: int | None
    bit: int
    cycle: int


class RewindableBench(CompiledBench):
    """Every output is always ready, and no stream rule is checked: a flip may break any of them.

    An *image* has the design's registers and ports, then its memories, then the bench's own ends of
    the streams. Two runs that have the same image go on alike.

    Attributes
    ----------
    targets : Targets
        What can flip.
    members : dict
        Each signal and memory, by its name in the netlist.
    places : dict
        Where each register and memory lies in an image.
    """

    def __init__(self, core: Any) -> None:
        # With the probes of `SimulatedKEM`, which has the memories' addresses among them.
        super().__init__(core, probes=_PROBES)
        self.members, self.targets = self._members, self._cached_targets()
        self._no_fault = c_uint32()
        self._bench.fault = addressof(self._no_fault)
        for port in self.outputs:
            self.accept(port, 0)
            self._streams[port].endless, self._streams[port].watching = True, False

        # CXXRTL declares all of a design's signals together, and allocates each memory apart.
        signals = [each for each in self.members.values() if each.kind != "memory"]
        start = min(each.address for each in signals)
        end = max(each.address + _size(each) * (1 + (each.kind == "wire")) for each in signals)
        self._parts = [_view(start, end - start)]
        self.places: dict[str, slice] = {}
        for name in self.targets.registers:
            offset = self.members[name].address - start
            self.places[name] = slice(offset, offset + _size(self.members[name]))
        for name in self.targets.memories:
            offset, memory = sum(map(len, self._parts)), self.members[name]
            self.places[name] = slice(offset, offset + _size(memory))
            self._parts.append(_view(memory.address, _size(memory)))
        self._parts.append(_view(addressof(self._stream_array), sizeof(self._stream_array)))
        self._sent: list[Any] = []

    def image(self) -> bytes:
        return b"".join(self._parts)

    def rewind(self, image: bytes) -> None:
        start = 0
        for part in self._parts:
            part[:] = image[start : (start := start + len(part))]
        self._settled = False

    def rewind_streams(self, image: bytes) -> None:
        """Offer what was offered in ``image``, and leave the design as it is."""
        self._parts[-1][:] = image[-len(self._parts[-1]) :]

    def keep_words(self) -> None:
        """Keep the words that are now on offer for good, since images point to them."""
        self._sent += self._buffers.values()

    def flip(self, flip: Flip) -> None:
        member = self.members[flip.signal]
        # A register has this cycle's value, and then the next one if it is not loaded.
        for word in (0, 1) if flip.word is None else (flip.word,):
            chunk = member.address + 4 * (word * member.chunks + flip.bit // 32)
            c_uint32.from_address(chunk).value ^= 1 << flip.bit % 32

    def watch(self, names: list[str]) -> "Trace":
        """Record these members in each cycle, until ``unwatch``."""
        trace = Trace(names, c.Recording([self.members[name] for name in names]))
        self._recordings[trace.recording] = lambda rows: trace.rows.extend(rows)
        return trace

    def unwatch(self, trace: "Trace") -> None:
        del self._recordings[trace.recording]

    def _cached_targets(self) -> Targets:
        """They are kept beside the compiled design, since Yosys takes seconds to give a netlist."""
        version = sha256(Path(targets.__file__).read_bytes()).hexdigest()[:16]
        file = self._compiled.path.with_name(f"targets-{version}.json")
        try:
            return Targets(**json.loads(file.read_bytes()))
        except (OSError, ValueError):
            kinds = {name: member.kind for name, member in self._members.items()}
            found = find_targets(self._netlist(), kinds)
        try:
            tools.write(file, json.dumps(asdict(found)))
        except OSError as error:
            raise tools.no_cache(error) from None
        return found

    def _netlist(self) -> dict[str, Any]:
        """The netlist that was compiled, as Yosys's JSON."""
        *preparation, _ = cxxrtl.script(_PROBES)
        with TemporaryDirectory() as name:
            folder = Path(name)
            tools.write(folder / "design.il", to_rtlil(self._dut, self._ports, self._periods)[0])
            tools.yosys([*preparation, "write_json -noscopeinfo design.json"], folder)
            return read_top(folder / "design.json")


class Trace:
    """The ``rows`` of a recording: ``width`` chunks of 32 bits for each cycle."""

    def __init__(self, names: list[str], recording: c.Recording) -> None:
        self.recording, self.width, self.rows = recording, recording.width, c.zeros("I", 0)
        self.starts = dict(zip(names, recording.starts))

    def column(self, name: str, chunk: int = 0) -> Any:
        """One chunk of a signal, in each cycle."""
        return self.rows[self.starts[name] + chunk :: self.width]

    def value(self, name: str, cycle: int, chunks: int = 1) -> int:
        start = cycle * self.width + self.starts[name]
        return int.from_bytes(self.rows[start : start + chunks], "little")

    @property
    def cycles(self) -> int:
        return len(self.rows) // self.width


def _size(member: c.Member) -> int:
    return 4 * member.chunks * member.depth


def _view(address: int, size: int) -> memoryview:
    return memoryview((c_char * size).from_address(address)).cast("B")
