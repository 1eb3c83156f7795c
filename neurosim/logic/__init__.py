"""Threshold logic: truth tables of networks, and synthesis of networks from truth tables."""
