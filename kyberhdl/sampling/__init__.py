"""The parts of the samplers."""
