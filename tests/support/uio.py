"""A package's software for Linux, on a simulated core that several processes reach.

The device is a plain file, so ``open``, ``mmap`` and ``flock`` are the kernel's own. Accesses to
the registers, and the interrupt's ``write``, ``poll`` and ``read``, come to ``StandInKernel``.
"""

import errno
import os
import select
import signal
import socket
import struct
import subprocess
from contextlib import suppress
from pathlib import Path
from threading import Thread

from kyberhdl.bus import REGISTERS, WishboneKEM
from kyberhdl.flow.export._package import package
from kyberhdl.flow.export._pins import pins_of
from kyberhdl.flow.export._verilog import Export
from kyberhdl.kem import KEM
from kyberhdl.params import ML_KEM_512
from kyberhdl.testing import BusMaster, StreamError

from .registers import Wishbone
from .verilog import tool

HERE = Path(__file__).parent
STATUS = REGISTERS["status"]


def write_package(block, dut, folder):
    for name, text in package(block, dut, description="", stimulus={}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def make(folder, *words):
    return tool("make", "-f", "kyberhdl.mk", *words, cwd=folder)


def link_turns(folder, device, *flags):
    library = f"build/{device}/libkyberhdl.a"
    sources = [HERE / "turns.c", library, "-I.", "-Idevice", "-pthread", *flags]
    tool("cc", *sources, "-o", "turns", cwd=folder)


def turns(folder, device, exchanges, *words):
    """The key and the result that ``turns.c`` gets for each exchange, and its standard error."""
    records = b"".join(each.seed + each.c for each in exchanges)
    done = subprocess.run([folder / "turns", device, *words], input=records, capture_output=True)
    lines = (line.split(maxsplit=2) for line in sorted(done.stdout.decode().splitlines()))
    return [(bytes.fromhex(key), result) for _, key, result in lines], done.stderr.decode()


class StandInKernel:
    """Treats the interrupt as Linux's drivers/uio/uio.c and uio_pdrv_genirq.c do.

    ``before_access(pid, offset)`` is called for each access. With a ``shown_status``, every command
    seems to end in it. ``errors`` has the errno with which the next calls of a kind fail.
    """

    def __init__(self, folder):
        self.folder, self.device = folder, folder / "uio0"
        self.device.write_bytes(bytes(4096))
        self.master = BusMaster(Wishbone.block())
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(folder / "kernel"))
        self._is_masked = self._is_readable = False
        self.behave()
        self._build()
        self._server = Thread(target=self._serve, daemon=True)
        self._server.start()

    def behave(self):
        self.before_access = lambda pid, offset: None
        self.shown_status, self.is_wired, self.errors = 0, True, {}
        self.accesses = self.interrupts = self.resets = 0

    def kill_at(self, count):
        """The process that makes that access from now dies before it, and gets no answer."""
        last = self.accesses + count

        def kill(pid, offset):
            if self.accesses == last:
                os.kill(pid, signal.SIGKILL)
                raise ProcessLookupError

        self.before_access = kill

    def make(self, *words):
        wraps = "-Wl,--wrap=write,--wrap=read,--wrap=poll"
        flags = [f"CPPFLAGS=-U_FORTIFY_SOURCE -include '{HERE}/uio_hooks.h'"]
        flags += ["CFLAGS=-Wall -Wextra -Werror", f"LDFLAGS=hooks.o {wraps}"]
        make(self.folder, *flags, *words)
        return ["hooks.o", wraps]

    def close(self):
        self._socket.sendto(b"", self._socket.getsockname())
        self._server.join()
        self._socket.close()

    def _build(self):
        block = WishboneKEM(KEM(ML_KEM_512))
        write_package(block, Export("dut", "", list(pins_of(block))), self.folder)
        address = f'-DSTAND_IN="{self._socket.getsockname()}"'
        tool("cc", address, "-fPIC", "-c", HERE / "uio_hooks.c", "-o", "hooks.o", cwd=self.folder)
        link_turns(self.folder, "uio", *self.make())

    def _serve(self):
        while (message := self._socket.recvfrom(16))[0]:
            pid, kind, offset, value = struct.unpack("4I", message[0])
            with suppress(ProcessLookupError, ConnectionError):
                serve = self._access if chr(kind) in "rw" else self._call
                answer = serve(pid, chr(kind), offset, value)
                self._socket.sendto(struct.pack("I", answer % 2**32), message[1])

    def _access(self, pid, kind, offset, value):
        self.accesses += 1
        self.before_access(pid, offset)
        if kind == "w":
            self.resets += offset == REGISTERS["reset"].offset
            self.master.write(offset, value)
            return 0
        word = self.master.read(offset)
        if offset == STATUS.offset:
            if STATUS.unpack(word)["busy"] and not STATUS.unpack(word)["burst"]:
                self.master.bench.step(20)  # the time of a poll, which saves a thousand of them
            if self.shown_status:
                word = word & ~STATUS.pack(result=7) | STATUS.pack(result=self.shown_status)
        return word

    def _call(self, pid, kind, size, value):
        if self.errors.get(kind):
            return -self.errors[kind].pop()
        if kind == "P":
            if self.is_wired and not self._is_masked and not self._is_readable:
                with suppress(StreamError):  # with no interrupt, the poll times out
                    self.master.bench.run(until="irq", patience=100_000)
                    self._is_masked = self._is_readable = True
                    self.interrupts += 1
            return int(self._is_readable and bool(value & select.POLLIN))
        if size != 4:
            return -errno.EINVAL
        if kind == "W":
            self._is_masked = not value
        else:
            self._is_readable = False
        return size
