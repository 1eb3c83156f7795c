"""The import path at which a plugin adds its rule's plot to `PICTURES`."""

from neurosim.reports.plots.unsupervised import PICTURES

__all__ = ["PICTURES"]
