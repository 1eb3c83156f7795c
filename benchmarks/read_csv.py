"""Time `read_table` and `load` against a bare `pandas.read_csv` of the same file.

`load` does more than the other two: it also copies the columns into one array of rows.

python benchmarks/read_csv.py [--rows 1000000]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurosim.data import load, read_table

SPREADSHEET = {"sep": ";", "decimal": ","}


def generate_tables(rows: int) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    random = np.random.default_rng(0)
    floats = pd.DataFrame(random.normal(size=(rows, 8)), columns=list("abcdefgh"))
    classes = random.integers(3, size=rows)
    words = np.array(["low", "middle", "high"])[classes]
    yield "17 digits, integer labels", floats.assign(y=classes), {}
    yield "4 decimals, text labels", floats.round(4).assign(y=words), {}
    yield "semicolons, decimal commas", floats.round(4).assign(y=classes), SPREADSHEET


def time_reader(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print(f"| {rows:,} rows of 8 inputs | pandas, s | read_table, ratio | load, ratio |")
    print("| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        for title, frame, style in generate_tables(rows):
            frame.to_csv(path, index=False, **style)
            if not np.array_equal(load(path).inputs, frame.iloc[:, :-1]):
                raise SystemExit(f"{title}: the floats read are not the floats written")
            readers = (partial(pd.read_csv, **style), read_table, load)
            runs = [[time_reader(read, path) for read in readers] for _ in range(5)]
            peer, table, dataset = np.min(runs, axis=0)
            print(f"| {title} | {peer:.3f} | {table / peer:.2f} | {dataset / peer:.2f} |")


if __name__ == "__main__":
    main()
