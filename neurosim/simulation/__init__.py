"""Tick-by-tick simulation of networks with delays and feedback."""
