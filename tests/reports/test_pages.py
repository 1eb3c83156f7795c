"""The HTML output of studies: `--report` pages and notebook tables."""

import base64
import html
import shlex
from html.parser import HTMLParser

import pytest

import neurosim

NAME_WITH_MARKUP = "<b>$x_{$ & y"


class ParsedPage(HTMLParser):
    """Collects the tags, the link targets and the text nodes of an HTML document."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(
    "command",
    [
        "compare --backend float --backend fixed:s6/2",
        "sweep --vary bits=6,10 --seeds 2 --workers 1",
        "bits --seeds 1 --tolerance 0.05",
    ],
)
def test_report_is_self_contained_escaped_and_reproducible(cli, tmp_path, command):
    rows = "".join(f"{n % 7},{n % 5},{'<i>no' if n % 7 < 3 else '$yes'}\n" for n in range(70))
    (tmp_path / "a&b $.csv").write_text(f"{NAME_WITH_MARKUP},<script>,label\n{rows}")
    (tmp_path / "net.toml").write_text(
        f'inputs = {{x = 2}}\nlayers."{NAME_WITH_MARKUP}" = {{size = 1, transfer = "logistic"}}\n'
        f'connections = [{{from = "x", to = "{NAME_WITH_MARKUP}"}}]\n'
    )
    arguments = [*command.split(), "a&b $.csv", "--network", "net.toml", "--epochs", "9"]
    result = cli(*arguments, "--no-shuffle", "--report", "page.html")
    assert result.code == 0, result.err
    report_path = tmp_path / "page.html"
    source = report_path.read_text(encoding="utf-8")
    page = ParsedPage(source)
    assert "table" in page.tags
    assert not page.tags & {"b", "i", "script", "link"}
    assert command.startswith("bits") or html.escape(NAME_WITH_MARKUP) in source
    assert len(page.links) >= 3
    for link in page.links:
        assert base64.b64decode(link.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"

    command_line = next(text for text in page.texts if text.startswith("neurosim "))
    report_path.unlink()
    assert cli(*shlex.split(command_line)[1:]).code == 0
    assert ParsedPage(report_path.read_text(encoding="utf-8")).links == page.links


def test_study_results_render_as_notebook_tables():
    comparison = neurosim.compare("iris", rule="kohonen", backend="fixed", epochs=3)
    sweep = neurosim.sweep("moons", vary="rate=0.5", epochs=3, workers=1, cache=None)
    assert comparison.results[0].train.headline[0] in ParsedPage(comparison._repr_html_()).texts
    assert f"{sweep.outcomes[0].mean():.1%}" in ParsedPage(sweep._repr_html_()).texts
