"""Schedules a program on any number of lanes: memory banks, states and pipeline hazards."""
