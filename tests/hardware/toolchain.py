"""Runs the Makefile of an export, and reads its vector files."""

import re
import shutil
import subprocess

import pytest

SANITIZER_FLAGS = "CFLAGS=-O1 -Wconversion -Wshadow -fsanitize=undefined -fno-sanitize-recover=all"


def require_tools(*tools):
    """Returns a mark that skips a test unless `make` and all of `tools` are installed."""
    missing = [tool for tool in ("make", *tools) if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def run_make(directory, *arguments):
    """Returns the exit code, and stdout followed by stderr."""
    process = subprocess.run(
        ["make", "-s", "-C", str(directory), *arguments],
        capture_output=True,
        text=True,
        timeout=900,
    )
    return process.returncode, process.stdout + process.stderr


def assert_bench_passes(directory, *arguments):
    exit_code, output = run_make(directory, "test", *arguments)
    assert exit_code == 0 and output.startswith("PASS"), output


def assert_lint_passes(directory):
    assert run_make(directory, "lint") == (0, "")


def corrupt_colliding_reads(directory):
    """Makes a read undefined if its word is written in the same cycle, as `no_rw_check` allows."""
    core, bench = directory / "network_core.v", directory / "network_test.v"
    text = core.read_text()
    for name in re.findall(r"no_rw_check \*\) reg .* (\w+) \[0:", text):
        corruptions = "".join(
            f"if ({name}_read_address{port} == {name}_write_address) "
            f"{name}_read_data{port} <= #1 'bx; "
            for port in re.findall(rf"\b{name}_read_data(\d*) <=", text)
        )
        write = rf"\b{name}\[{name}_write_address\]\S* <=[^;]*;"
        text, count = re.subn(write, rf"begin \g<0> {corruptions}end", text)
        assert corruptions and count
    core.write_text(text)
    bench.write_text(bench.read_text().replace("always #1 clk", "always #2 clk"))


def read_hex_words(path):
    return [int(word, 16) for word in path.read_text().split()]
