"""Errors, limits, file output and text formatting that every other package uses."""
