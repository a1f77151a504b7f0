"""Simulation of the gateware."""
