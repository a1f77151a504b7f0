"""Standard buses: AXI4-Stream for any block, and AXI4-Lite and Wishbone registers for the KEM."""

from .axi_lite import AXI4LiteKEM
from .axi_stream import AXI4Stream
from .c_driver import c_driver
from .register_file import SECRETS
from .registers import REGISTERS
from .wishbone import WishboneKEM

__all__ = ["REGISTERS", "SECRETS", "AXI4LiteKEM", "AXI4Stream", "WishboneKEM", "c_driver"]
