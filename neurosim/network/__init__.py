"""The validated, immutable description of a network, its file formats and its execution plan."""
