"""Data sets and their loaders. pandas, scikit-learn, Pillow and openpyxl are imported lazily."""

from neurosim.data.builtin import BUILTIN_DATASETS
from neurosim.data.dataset import Dataset
from neurosim.data.loading import DataLike, load, load_matching, read_with_hex_mask
from neurosim.data.simulation_input import read_lines
from neurosim.data.tabular.reader import read_table
from neurosim.data.tabular.table import Table
from neurosim.data.tabular.writer import write_csv

__all__ = [
    "BUILTIN_DATASETS",
    "DataLike",
    "Dataset",
    "Table",
    "load",
    "load_matching",
    "read_lines",
    "read_table",
    "read_with_hex_mask",
    "write_csv",
]
