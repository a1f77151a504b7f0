"""The host's side of the KEM core."""

from .driver import Driver, Reply, SelfTestError
from .serial import SerialKEM

__all__ = ["Driver", "Reply", "SelfTestError", "SerialKEM"]
