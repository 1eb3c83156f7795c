import pytest


@pytest.fixture
def write_table(tmp_path):
    """Returns a function that writes text or bytes to table.csv, and returns its path."""

    def write_file(contents):
        path = tmp_path / "table.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return write_file
