"""The host's side of the KEM core."""

from .driver import Driver, Reply, SelfTestError

__all__ = ["Driver", "Reply", "SelfTestError"]
