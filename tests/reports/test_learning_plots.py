"""Reads the data back from the figures of training runs and of hand-written networks."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import confusion_matrix

from neurosim import InputError, compare, plot, predict, train

EXAMPLES = Path(__file__).parents[2] / "examples"


def read_pixels(axes, points):
    """Returns the values of the first image of `axes` at the pixels that contain `points`."""
    values, (left, right, bottom, top) = axes.images[0].get_array(), axes.images[0].get_extent()
    fractions = (np.array(points) - [left, bottom]) / [right - left, top - bottom]
    columns, rows = (fractions * len(values)).astype(int).T
    return values[rows, columns].tolist()


def get_legend_labels(axes):
    return [text.get_text() for text in axes.get_legend().texts]


def test_classifier_shows_validation_curve_and_confusion_matrix():
    result = train("iris", validation=0.2, epochs=12)
    loss_axes, matrix_axes = plot(result).axes
    training, validation, best = loss_axes.lines
    assert np.array_equal(training.get_ydata(), result.losses)
    assert np.array_equal(validation.get_ydata(), result.holdout_curve.losses)
    assert list(best.get_xdata()) == [result.best_epoch]
    rows = result.setup.test
    expected = confusion_matrix(rows.data.targets[rows.rows, 0], result.on_test.predictions)
    cells = {text.get_position()[::-1]: int(text.get_text()) for text in matrix_axes.texts}
    assert cells == {index: count for index, count in np.ndenumerate(expected) if count}


def test_compared_runs_have_a_panel_of_test_losses():
    comparison = compare("iris", backend=["float", "fixed"], epochs=5, validation=0)
    test_axes = plot(comparison).axes[1]
    assert test_axes.get_ylabel() == "test loss"
    final_losses = [line.get_ydata()[-1] for line in test_axes.lines]
    assert final_losses == pytest.approx([result.test.loss for result in comparison.results])


def test_long_noisy_curve_is_averaged_within_its_range():
    result = train("xor", rule="delta", epochs=3000, rate=2)
    axes = plot(result).axes[0]
    means, band = axes.lines[0].get_ydata(), axes.collections[0].get_paths()[0].vertices[:, 1]
    assert len(means) <= 100 and means[-20:].std() < result.losses[-1000:].std() / 3
    assert (band.min(), band.max()) == (result.losses.min(), result.losses.max())


def test_gate_legend_is_outside_the_axes():
    figure = plot(train("and", rule="perceptron"))
    figure.draw_without_rendering()
    axes = figure.axes[-1]
    assert get_legend_labels(axes) == ["0", "1"]
    assert axes.get_legend().get_window_extent().y1 < axes.xaxis.label.get_window_extent().y0


def test_regression_draws_its_curve_in_data_units():
    x = np.linspace(100, 200, 50)
    axes = plot(train(x, 0.37 * x + 5, rule="adaline")).axes[1]
    curve_x, curve_y = axes.lines[0].get_data()
    np.testing.assert_allclose(curve_y, 0.37 * curve_x + 5, atol=0.05)


def test_sequence_draws_predictions_against_targets():
    directory = EXAMPLES / "textbook"
    options = {"network": directory / "process_linear.toml", "rule": "adaline", "epochs": 2}
    result = train(directory / "process.csv", sequence=True, **options)
    actual, predicted = plot(result).axes[1].lines
    table = np.loadtxt(directory / "process.csv", delimiter=",", skiprows=1)
    assert np.array_equal(actual.get_ydata(), table[actual.get_xdata(), 2])
    expected = predict(result.model, table[:, :2]).predictions[predicted.get_xdata()]
    np.testing.assert_allclose(predicted.get_ydata(), expected)


def test_image_network_draws_weights_with_positive_in_blue():
    result = train("roads", hidden=4, epochs=2)
    input_image, output_image = (axes.images[0] for axes in plot(result).axes[1:3])
    first, second = (connection.weights for connection in result.model.network.connections)
    assert np.array_equal(input_image.get_array()[:30, :32].ravel(), first[0])
    assert np.array_equal(output_image.get_array(), second.T)
    red, _, blue, _ = input_image.to_rgba(first.max())
    assert blue > red


def test_two_outputs_get_four_regions_and_two_lines():
    path = EXAMPLES / "textbook/four_classes.csv"
    axes = plot(train(path, target=["high", "low"], rule="adaline", holdout=0)).axes[1]
    assert read_pixels(axes, [[1, 2], [2, -1], [-2, 1.5], [-1, -2]]) == [0, 1, 2, 3]
    assert get_legend_labels(axes) == ["0, 0", "0, 1", "1, 0", "1, 1"]
    assert [text.get_text() for text in axes.texts] == ["y[0]", "y[1]"]


@pytest.mark.parametrize("backend", [None, "fixed:s8/4"])
def test_hand_written_network_gets_regions_and_neuron_lines(backend):
    (axes,) = plot("boundary", EXAMPLES / "circuits/xor.toml", "xor", backend=backend).axes
    assert read_pixels(axes, [[0, 0], [0, 1], [1, 0], [1, 1]]) == [0, 1, 1, 0]
    sums = {text.get_text(): sum(text.get_position()) for text in axes.texts}
    assert sums == pytest.approx({"or": 0.5, "nand": 1.5})  # each label is on its line


def test_many_outputs_get_a_panel_each():
    panels = {
        axes.get_title(): axes for axes in plot("boundary", EXAMPLES / "circuits/gates.toml").axes
    }
    assert read_pixels(panels["nor"], [[0, 0], [0, 1], [1, 1]]) == [1, 0, 0]
    assert read_pixels(panels["and"], [[0, 0], [0, 1], [1, 1]]) == [0, 0, 1]


def test_output_surface_of_three_sigmoid_units_matches_their_formula():
    figure = plot("output", EXAMPLES / "textbook/three_sigmoids.toml", limits="-3,3")
    actual = figure.axes[1].images[0].get_array()
    x, y = np.meshgrid(*[np.linspace(-3, 3, len(actual))] * 2)
    expected = expit(5 * expit(3 * x + 2 * y + 2) + 5 * expit(-3 * x + 2 * y + 2) - 7.5)
    np.testing.assert_allclose(actual, expected)


def test_regression_has_no_boundary():
    model = train([[0, 1], [1, 0], [2, 2]], [0.5, 1.5, 2.25], epochs=1).model
    with pytest.raises(InputError, match="use plot output"):
        plot("boundary", model)


def test_source_plot_aligns_true_sources_with_outputs():
    lines = plot(train("mixture", rule="ica")).axes[1].lines
    assert len(lines) == 9
    for source, output in zip(lines[3:6], lines[6:], strict=True):
        assert np.corrcoef(source.get_ydata(), output.get_ydata())[0, 1] > 0.98
