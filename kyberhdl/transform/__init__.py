"""The architectures of the transform. Users meet them through ``kyberhdl.ntt``."""
