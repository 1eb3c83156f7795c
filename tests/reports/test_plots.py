"""Network diagrams and the `plot` command."""

import re
from itertools import combinations, pairwise
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib.font_manager import FontManager, fontManager

import neurosim

CIRCUITS_DIRECTORY = Path(__file__).parents[2] / "examples" / "circuits"


@pytest.fixture
def read_plot_labels(cli):
    """Runs a command whose last argument is the plot option, and returns the plot's texts."""

    def run_command(*arguments):
        with mpl.rc_context({"svg.fonttype": "none"}):
            result = cli(*arguments, "plot.svg")
        assert result.code == 0, result.err
        return re.findall(r"<text[^>]*>([^<]*)</text>", Path("plot.svg").read_text("utf-8"))

    return run_command


def test_small_network_diagram_shows_weights_thresholds_and_delays(read_plot_labels):
    labels = read_plot_labels("inspect", CIRCUITS_DIRECTORY / "serial_adder.toml", "--plot")
    assert {"x[0]", "carry", "sum", "2", "step", "-2 (d 0)"} <= set(labels)
    assert (labels.count("1 (d 0)"), labels.count("1 (d 1)")) == (4, 2)
    assert "veto" in read_plot_labels("inspect", CIRCUITS_DIRECTORY / "memory_loop.toml", "--plot")


@pytest.mark.skipif(
    "WenQuanYi Micro Hei" not in fontManager.get_font_names(), reason="needs fonts-wqy-microhei"
)
@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_layer_name_uses_a_fallback_font(read_plot_labels):
    Path("n.toml").write_text(
        'inputs = {x = 1}\nlayers = {"猫" = {size = 1}}\nconnections = [{from = "x", to = "猫"}]',
        "utf-8",
    )
    assert "猫" in read_plot_labels("inspect", "n.toml", "--plot")


def test_network_diagram_logs_no_font_warning(caplog):
    FontManager._findfont_cached.cache_clear()  # only the first lookup of a font warns
    neurosim.plot(neurosim.inspect(CIRCUITS_DIRECTORY / "xor.toml"))._repr_png_()
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_large_network_diagram_shows_blocks_with_literal_names(read_plot_labels):
    Path("n.toml").write_text(
        'inputs = {x = 784}\nlayers = {"$été$ 1" = {size = 1000}}\nconnections = ['
        '{from = "x", to = "$été$ 1", delay = [0, 1, 2]}, '
        '{from = "$été$ 1", to = "$été$ 1", synapses = [[0, 1, 1, 5]]}]',
        "utf-8",
    )
    labels = set(read_plot_labels("inspect", "n.toml", "--plot"))
    assert {"$été$ 1", "1,000 x 784 (d 0..2)", "1 sparse (d 5)"} <= labels


def test_deep_network_diagram_is_truncated_with_a_note(tmp_path):
    names = [f"n{index}" for index in range(200)]
    network = {
        "layers": {name: {"size": 1} for name in names},
        "connections": [
            {"from": source, "to": target} for source, target in pairwise([*names, "n0"])
        ],
    }
    neurosim.inspect(network, plot=tmp_path / "deep.svg")
    assert "first 30 of 200" in (tmp_path / "deep.svg").read_text()


def test_transfer_and_surface_plots_are_labelled(read_plot_labels):
    assert {"tanh", "step", "fixed:s6/3"} <= set(read_plot_labels("plot", "transfer", "--out"))
    assert "logistic" in read_plot_labels("plot", "transfer", "--transfer", "sigmoid", "--out")
    assert "weight of x[1]" in read_plot_labels("plot", "surface", "--out")
    assert "start" in read_plot_labels("plot", "surface", "or", "--transfer", "logistic", "--out")


def test_device_and_machine_plots_are_labelled(read_plot_labels, cli):
    assert any("pulse" in label for label in read_plot_labels("plot", "device", "--out"))
    command = "train digits --rule perceptron --association 40 --epochs 1 --out m.npz"
    result = cli(*command.split())
    assert result.code == 0, result.err
    assert read_plot_labels("plot", "machine", "m.npz", "digits", "--row", "3", "--out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("surfac", 'did you mean "surface"'),
        ("transfer --transfer swish", 'no transfer function "swish"'),
        ("transfer --rate 1", "'rate'; it takes --transfer and --backend"),
        ("machine", "it takes MODEL DATA"),
        ("surface iris", "iris has 4 input columns"),
        ("surface --start 1", "--start should be two numbers"),
        (f"boundary {CIRCUITS_DIRECTORY}/oscillator.toml", "needs a network with 2 inputs"),
        (f"output {CIRCUITS_DIRECTORY}/xor.toml --limits 1,0", "--limits should be ascending"),
        (f"output {CIRCUITS_DIRECTORY}/xor.toml --limits 0,inf", "should be two numbers"),
        ("surface --epochs 6000", "lower --epochs"),
    ],
)
def test_invalid_plot_arguments_are_reported(cli, arguments, message):
    result = cli("plot", *arguments.split(), "--out", "p.png")
    assert result.code == 2
    assert message in result.err


def test_machine_counts_logistic_units_above_one_half_as_active():
    model = neurosim.train("digits", hidden=30, transfer="logistic", epochs=1).model
    row = neurosim.data.load("digits").inputs[:1]
    active_count = (neurosim.simulate(model, row, only="hidden").signals["hidden"] > 0.5).sum()
    titles = [axes.get_title() for axes in neurosim.plot("machine", model, row).axes]
    assert 0 < active_count < 30 and f"{active_count} of 30 units active" in titles


def test_machine_labels_do_not_overlap():
    model = neurosim.train("roads", hidden=4, epochs=1).model
    figure = neurosim.plot("machine", model, "roads")
    figure.draw_without_rendering()
    texts = [
        *figure.texts,
        *(axes.title for axes in figure.axes),
        *figure.axes[3].get_yticklabels(),
    ]
    boxes = [text.get_window_extent() for text in texts if text.get_text()]
    assert len(boxes) == 34 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
