"""The register map, from which the gateware, the C header and the manual's table are all made."""

from dataclasses import dataclass
from typing import Any

from amaranth.lib import data

__all__ = ["ADDRESS_BITS", "ID", "REGISTERS", "WORD_BITS", "Field", "Register", "markdown_table"]

WORD_BITS = 32
ADDRESS_BITS = 6  # of a byte address
ID = ord("K")


@dataclass(frozen=True)
class Field:
    name: str
    shift: int
    width: int
    meaning: str

    @property
    def mask(self) -> int:
        return 2**self.width - 1 << self.shift


@dataclass(frozen=True)
class Register:
    """A word at a byte ``offset``. Its ``access`` is ``"R"``, ``"W"`` or ``"RW"``."""

    name: str
    offset: int
    access: str
    meaning: str
    fields: tuple[Field, ...] = ()

    @property
    def layout(self) -> Any:
        fields = {each.name: data.Field(each.width, each.shift) for each in self.fields}
        return data.FlexibleLayout(WORD_BITS, fields)  # pyright: ignore[reportArgumentType]

    def pack(self, **values: int) -> int:
        return self.layout.const(values).as_bits()

    def unpack(self, word: int) -> dict[str, int]:
        return {each.name: (word & each.mask) >> each.shift for each in self.fields}


_VERSION = (
    Field("patch", 0, 8, ""),
    Field("minor", 8, 8, ""),
    Field("major", 16, 8, ""),
    Field("id", 24, 8, f"Always {ID:#x}"),
)
_BUILD = (
    Field("ops", 0, 6, "Bit n is set if op n was built"),
    Field("sizes", 8, 5, "Bit k is set if the parameter set of that k was built"),
    Field("round3", 13, 1, "Round-3 Kyber, not ML-KEM"),
    Field("compact", 14, 1, "The compact profile, not the fast one"),
    Field("secrets", 15, 1, "The secret ports are on this bus"),
    Field("word_bytes", 16, 4, "The width of the core's ports, in bytes"),
    Field("key_slots", 24, 8, "How many keys the core holds"),
)
_STATUS = (
    Field("busy", 0, 1, "A command has been written and has not ended"),
    Field("done", 1, 1, "A command has ended. Cleared by writing 1, and by the next command"),
    Field("fault", 2, 1, "An access was refused. Cleared by writing 1"),
    Field("clean", 3, 1, "No command runs, and the core has finished wiping"),
    Field("data_in_ready", 4, 1, "DATA_IN or DATA_IN_LAST can take a word"),
    Field("secret_in_ready", 5, 1, "SECRET_IN or SECRET_IN_LAST can take a word"),
    Field("data_out_valid", 6, 1, "DATA_OUT has a word"),
    Field("secret_out_valid", 7, 1, "SECRET_OUT has a word"),
    Field("last", 8, 1, "That word ends its packet"),
    Field("result", 16, 3, "The status of the command that ended last"),
)
_IRQ_ENABLE = (Field("flags", 0, 8, "irq is high while one of these bits is set in STATUS too"),)
_COMMAND = (
    Field("op", 0, 3, "The operation"),
    Field("k", 8, 3, "2, 3 or 4"),
    Field("slot", 16, 16, "The key slot"),
)
_RESET = (Field("core", 0, 1, "1 ends the command, if there is one, and erases every key"),)

REGISTERS = {
    register.name: register
    for register in (
        Register("version", 0x00, "R", "The version of kyberhdl that made the core", _VERSION),
        Register("build", 0x04, "R", "What the core was built with", _BUILD),
        Register("status", 0x08, "RW", "What the core is doing", _STATUS),
        Register("irq_enable", 0x0C, "RW", "What raises the interrupt", _IRQ_ENABLE),
        Register("command", 0x10, "W", "Starts a command, unless one is running", _COMMAND),
        Register("reset", 0x14, "W", "Aborts", _RESET),
        Register("data_in", 0x20, "W", "A word of ek or c"),
        Register("data_in_last", 0x24, "W", "The last word of ek or c"),
        Register("data_out", 0x28, "R", "Takes the next word of ek or c"),
        Register("secret_in", 0x30, "W", "A word of a seed or of dk"),
        Register("secret_in_last", 0x34, "W", "The last word of a seed or of dk"),
        Register("secret_out", 0x38, "R", "Takes the next word of K or dk"),
    )
}


def markdown_table() -> str:
    rows: list[tuple[str, ...]] = [("Offset", "Register", "Access", "Bits", "Field", "Meaning")]
    for each in REGISTERS.values():
        name = f"`{each.name.upper()}`"
        rows.append((f"0x{each.offset:02X}", name, each.access, "", "", each.meaning))
        for field in each.fields:
            top = f"{field.shift + field.width - 1}:" if field.width > 1 else ""
            rows.append(
                ("", "", "", f"{top}{field.shift}", f"`{field.name.upper()}`", field.meaning)
            )
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])
