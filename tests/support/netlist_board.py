"""Boards in Verilator: a build's netlist on Yosys's cell models, or an export, behind its pins."""

import ctypes
import re
from pathlib import Path

from kyberhdl import _tools as tools
from kyberhdl.flow._netlist import read_top

from .verilog import tool

_SAMPLES = 4  # of the line, in a bit's time
_BOARD = """
module board(input clock, input rx, output tx, output red_n, output green_n);
{}
endmodule
"""
_ICEBREAKER = """
  wire clock_pin = clock, rx_pin = rx;
  top chip(.clk12_0__io(clock_pin), .uart_0__rx__io(rx_pin), .uart_0__tx__io(tx),
           .led_0__io(red_n), .led_1__io(green_n));
  integer n;
  initial for (n = 0; n < 16384; n = n + 1) begin {fill} end
"""
_TANG_NANO = """
  top chip(.clk27_0__io(clock), .uart_0__rx__io(rx), .uart_0__tx__io(tx),
           .led_0__io(red_n), .led_1__io(green_n));
"""

# Gowin's block RAMs, each with and without a ninth bit: its ports, and the arguments of `PORT.
_BSRAMS = {
    "SP{}": (
        "input CLK, CE, WRE, RESET, OCE, input [2:0] BLKSEL, input [13:0] AD, input [35:0] DI, "
        "output reg [35:0] DO",
        ["a, CLK, CE, WRE, RESET, AD, DI, DO, BIT_WIDTH, WRITE_MODE"],
    ),
    "SDP{}B": (
        "input CLKA, CEA, RESETA, CLKB, CEB, RESETB, OCE, input [2:0] BLKSELA, BLKSELB, "
        "input [13:0] ADA, ADB, input [35:0] DI, output reg [35:0] DO, unread",
        [
            "a, CLKA, CEA, 1, RESETA, ADA, DI, unread, BIT_WIDTH_0, 0",
            "b, CLKB, CEB, 0, RESETB, ADB, DI, DO, BIT_WIDTH_1, 0",
        ],
    ),
    "DP{}B": (
        "input CLKA, CEA, WREA, RESETA, OCEA, CLKB, CEB, WREB, RESETB, OCEB, "
        "input [13:0] ADA, ADB, input [2:0] BLKSELA, BLKSELB, input [17:0] DIA, DIB, "
        "output reg [17:0] DOA, DOB",
        [
            "a, CLKA, CEA, WREA, RESETA, ADA, DIA, DOA, BIT_WIDTH_0, WRITE_MODE0",
            "b, CLKB, CEB, WREB, RESETB, ADB, DIB, DOB, BIT_WIDTH_1, WRITE_MODE1",
        ],
    ),
}
_SETTINGS = "BIT_WIDTH BIT_WIDTH_0 BIT_WIDTH_1 BLK_SEL BLK_SEL_0 BLK_SEL_1 RESET_MODE READ_MODE \
    READ_MODE0 READ_MODE1 WRITE_MODE WRITE_MODE0 WRITE_MODE1"


def icebreaker(folder, *, divisor):
    """Each single-port RAM starts with random words."""
    rams = [name for name, kind in _write_netlist(folder).items() if kind == "SB_SPRAM256KA"]
    fill = " ".join(f"chip.\\{name} .mem[n] = $random;" for name in rams)
    # Verilator refuses the pull-up on an I/O cell's clock enable, which the netlist drives.
    models = tools.read(tools.yosys_data() / "ice40" / "cells_sim.v")
    models = models.replace(" || CLOCK_ENABLE === 1'bz", "")
    tools.write(folder / "cells.v", f"`define NO_ICE40_DEFAULT_ASSIGNMENTS\n{models}")
    return Board(folder, _ICEBREAKER.format(fill=fill), "chip.v", "cells.v", divisor=divisor)


def tang_nano_9k(folder, *, divisor):
    """On Yosys's models of all that it has them for, and on ours of the block RAMs."""
    library = tools.read(tools.yosys_data() / "gowin" / "cells_sim.v")
    models = dict(_gowin_bsrams())
    for kind in sorted({*_write_netlist(folder).values()} - models.keys()):
        [models[kind]] = re.findall(rf"(?ms)^module {kind}\b.*?^endmodule", library)
    port = Path(__file__).with_name("gowin_bsram.v").read_text()
    tools.write(folder / "cells.v", "\n".join([port, *models.values()]))
    return Board(folder, _TANG_NANO, "chip.v", "cells.v", divisor=divisor)


def _gowin_bsrams():
    rows = [f"INIT_RAM_{n:02X}" for n in reversed(range(64))]
    for name, (pins, ports) in _BSRAMS.items():
        for kind, byte in (name.format(""), 8), (name.format("X9"), 9):
            lines = [
                f"module {kind}({pins});",
                f"localparam BYTE = {byte};",
                *(f"parameter {setting} = 0;" for setting in _SETTINGS.split()),
                *(f"parameter [32 * BYTE - 1:0] {row} = 0;" for row in rows),
                f"reg [2048 * BYTE - 1:0] contents = {{{', '.join(rows)}}};",
                "reg bits [0:2048 * BYTE - 1];",
                "initial for (integer n = 0; n < 2048 * BYTE; n = n + 1) bits[n] = contents[n];",
                *(f"`PORT({port})" for port in ports),
                "endmodule",
            ]
            yield kind, "\n".join(lines)


def _write_netlist(folder):
    """Writes ``chip.v``, and gives the type of each cell."""
    script = ["read_json top.json", "splitnets", "opt_clean -purge", "write_verilog -noattr chip.v"]
    tools.yosys(script, folder)
    cells = read_top(folder / "top.json")["cells"]
    return {name: cell["type"] for name, cell in cells.items()}


class Board:
    """What ``SerialKEM`` needs of a serial port. The clock runs only while it is being used.

    ``wiring`` is the body of the board's module, and ``files`` have what it instantiates. All that
    has no initial value starts with a random one.
    """

    def __init__(self, folder, wiring, *files, divisor):
        tools.write(folder / "board.v", _BOARD.format(wiring))
        flags = "--cc --exe --build --top-module board -o board.so -CFLAGS -fPIC -LDFLAGS -shared"
        flags += " -Wno-fatal -Wno-lint --no-timing --x-assign unique --x-initial unique"
        clock = Path(__file__).with_suffix(".cc")
        tool("verilator", *flags.split(), "board.v", *files, clock, cwd=folder)
        self._library = ctypes.CDLL(str(folder / "obj_dir" / "board.so"))
        self._cycles = [(divisor + n) // _SAMPLES for n in range(_SAMPLES)]  # they add up to it
        self._samples, self._received = [], b""

    def leds_after(self, cycles):
        """The colours that are lit."""
        pins = self._library.run(1, cycles)
        return {colour for bit, colour in ((1, "red"), (2, "green")) if not pins >> bit & 1}

    def _bit(self, level):
        """Drive ``rx`` for a bit's time, and listen to ``tx``."""
        for cycles in self._cycles:
            tx = self._library.run(level, cycles) & 1
            if self._samples or not tx:
                self._samples.append(tx)
            if len(self._samples) == 9 * _SAMPLES + 2:
                start, *bits, stop = self._samples[1::_SAMPLES]
                assert (start, stop) == (0, 1)
                self._received += bytes([sum(bit << n for n, bit in enumerate(bits))])
                self._samples = []

    def write(self, data):
        for byte in data:
            for level in (0, *(byte >> n & 1 for n in range(8)), 1):
                self._bit(level)

    @property
    def in_waiting(self):
        return len(self._received)

    def read(self, size):
        for _ in range(100):
            self._bit(1)
        data, self._received = self._received[:size], self._received[size:]
        return data

    def close(self):
        pass
