"""The C driver, compiled for this machine, on a simulated register block."""

import ctypes
import os
import re
import shlex
import subprocess
from ctypes import CFUNCTYPE, Structure, byref, c_int, c_size_t, c_uint, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from kyberhdl.bus import REGISTERS
from kyberhdl.bus._dma import DMAKEM
from kyberhdl.kem import KEM
from kyberhdl.params import ML_KEM_512

DOCS = Path(__file__).parents[2] / "docs"
BASE, DMA_BASE = 0x1000, 0x2000
Read, Write = (
    CFUNCTYPE(c_uint32, c_void_p, c_uint32),
    CFUNCTYPE(None, c_void_p, c_uint32, c_uint32),
)

# No memory can stand in for registers, so loads and stores of mapped ones go to two callbacks.
HOOKS = """
#include <stdint.h>
extern uint32_t (*load)(void *, uint32_t);
extern void (*store)(void *, uint32_t, uint32_t);
#define KYBERHDL_LOAD(address) load(0, (uint32_t)(uintptr_t)(address))
#define KYBERHDL_STORE(address, value) store(0, (uint32_t)(uintptr_t)(address), value)
"""
_EXPORTS = """
uint32_t (*load)(void *, uint32_t);
void (*store)(void *, uint32_t, uint32_t);
#define static
#define inline
#include "kyberhdl_command.h"
"""


def driver_files(spacing=4):
    """With those for DMA."""
    return DMAKEM(KEM(ML_KEM_512))._driver(spacing)


def manuals_examples():
    packets = (DOCS / "ways-in.md").read_text("utf-8").partition("## LiteX")[0]
    manual = (DOCS / "c-driver.md").read_text("utf-8") + packets
    return "".join(re.findall(r"```c\n(.*?)```", manual, re.DOTALL))


def compile_c(files, flags="-O2"):
    """Every C file of ``files`` as one library."""
    with TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        sources = " ".join(name for name in files if name.endswith(".c"))
        command = f"{os.environ.get('CC', 'cc')} {flags} -shared -fPIC {sources} -o driver.so"
        subprocess.run(shlex.split(command), cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/driver.so")


@cache
def library(spacing=4):
    """The driver and the manual's examples. It also exports the inline makers of commands."""
    more = {"hooks.h": HOOKS, "exports.c": _EXPORTS, "example.c": manuals_examples()}
    built = compile_c(driver_files(spacing) | more, "-O1 -include stddef.h -include hooks.h")
    built.kyberhdl_describe.restype = ctypes.c_char_p
    return built


def hook(built, *callbacks):
    """Send the loads and stores of mapped registers to a ``Read`` and a ``Write``."""
    for name, callback in zip(("load", "store"), callbacks, strict=True):
        c_void_p.in_dll(built, name).value = ctypes.cast(callback, c_void_p).value


class Command(Structure):
    _fields_ = [("words", c_uint * 3), ("packets", c_void_p * 8)]


class State(Structure):
    _fields_ = [("pointers", c_void_p * 3), ("max_polls", c_uint32), ("build", c_uint32)]


class Job(Structure):
    """Or a batch."""

    _fields_ = [("result", c_int), ("rest", c_void_p * 20)]


class Engine(Structure):
    _fields_ = [("kem", State), ("base", c_size_t), ("invalidate", c_void_p)]


class Request(Structure):
    _fields_ = [("command", Command), ("result", c_int), ("rest", c_uint32 * 4)]


def call(name, *args, built=None):
    args = [c_size_t(arg) if isinstance(arg, int) else arg for arg in args]
    return getattr(built or library(), f"kyberhdl_{name}")(*args)


def say(name, *args, built=None):
    """Call ``kyberhdl_name``, and give its result in words."""
    return (built or library()).kyberhdl_describe(call(name, *args, built=built)).decode()


def command(op, *args):
    getattr(library(), f"kyberhdl_{op}_command").restype = Command
    made = call(f"{op}_command", *args)
    made.buffers = args  # which must outlive it
    return made


class CDriver:
    """``driver.keygen(...)`` is ``kyberhdl_keygen(&kem, ...)``, and gives its result in words.

    ``tamper`` changes what is read, and ``loses`` says which writes never arrive. ``accesses``
    has the offset of each, with the word of a read. To save time, a poll that finds nothing new
    is followed by a ``nap`` of some cycles.
    """

    def __init__(self, cpu, *, mapped=False):
        self.cpu, self.state, self.accesses = cpu, State(), []
        self.tamper, self.loses = lambda offset, word: word, lambda offset: False
        self.nap, self._last_read = 100, None
        self.callbacks = Read(self._read), Write(self._write)
        hook(library(), *self.callbacks)
        found = self.init_mapped(BASE) if mapped else self.init(*self.callbacks, None)
        assert found == "success"

    def __getattr__(self, name):
        return lambda *args: say(name, byref(self.state), *args)

    def _read(self, _, address):
        if address >= DMA_BASE:
            word = self.cpu.read(address - DMA_BASE, port="control")
        else:
            word = self.tamper(address % BASE, self.cpu.read(address % BASE))
            self.accesses.append((address % BASE, word))
        if self._last_read == (address, word):
            self.cpu.nap(self.nap)
        self._last_read = address, word
        return word

    def _write(self, _, address, word):
        if address >= DMA_BASE:
            return self.cpu.write(address - DMA_BASE, word, port="control")
        self.accesses.append((address % BASE, None))
        if not self.loses(address % BASE):
            self.cpu.write(address % BASE, word)


def offset_of(name):
    return REGISTERS[name].offset


def dirty(*sizes):
    """Buffers in which a byte that was never written shows."""
    return [ctypes.create_string_buffer(b"x" * size, size) for size in sizes]
