"""Every `sh` line that calls neurosim, and every `python` block, runs as the manual prints it."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest

from neurosim.rules import RULES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A name after the language makes the block a file of that name.
BLOCK = re.compile(r"^```(sh|python|toml|csv)(?: (\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_shell(cli, text):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["neurosim"]:
            target = words[-1] if words[-2] == ">" else None
            result = cli(*words[1 : -2 if target else None])
            assert result.code == (1 if "exits with 1" in line else 0), f"{line}\n{result.err}"
            if target:
                Path(target).write_text(result.out, encoding="utf-8")
        elif words[:1] == ["make"]:
            if not all(map(shutil.which, ["make", "cc", "iverilog"])):
                pytest.skip("needs make, a C compiler and Icarus Verilog")
            subprocess.run(words, check=True, capture_output=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@patch.dict(RULES)  # a page may register a rule
def test_page_examples_run(cli, page):
    shutil.copytree(ROOT / "examples", "examples")
    namespace = {"__name__": "__docs__"}
    for language, file, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "sh":
            run_shell(cli, text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
