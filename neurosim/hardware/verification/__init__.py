"""Comparison of a hardware trace with the golden vectors."""
