"""Access to the example circuits that are installed with the package."""

from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from neurosim.common.errors import InputError, suggest_name
from neurosim.common.files import PathLike, write_atomically


def list_examples() -> dict[str, str]:
    """Returns each example's title, which is the first line of its network file, by name."""
    return {
        Path(file.name).stem: file.read_text("utf-8").splitlines()[0].removeprefix("# ")
        for file in _list_example_files()
        if file.name.endswith(".toml")
    }


def copy_example(name: str, output_directory: PathLike = ".") -> list[Path]:
    """Copies an example's network and input files, and returns their new paths.

    If a destination exists with different contents, raises InputError and copies nothing.
    """
    if name not in (examples := list_examples()):
        raise InputError(f'there is no example "{name}"; {suggest_name(name, examples)}')
    contents = {
        Path(output_directory, file.name): file.read_bytes()
        for file in _list_example_files()
        if Path(file.name).stem == name
    }
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists with different contents; move it, or choose a directory with --out"
            )
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        if not path.exists():
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
    return list(contents)


def _list_example_files() -> list[Traversable]:
    files = resources.files("neurosim.example_circuits").iterdir()
    return sorted(files, key=lambda file: file.name)
