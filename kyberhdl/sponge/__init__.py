"""The parts of the blocks in ``kyberhdl.keccak``."""
