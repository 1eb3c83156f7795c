"""Example circuits. This directory installs as `neurosim.example_circuits`."""
