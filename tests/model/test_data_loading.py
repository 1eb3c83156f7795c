"""The decisions about a training table's rows and columns, and their use on later data."""

import io
import pickle
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurosim
from neurosim import InputError
from neurosim.model.data_loading import load_labelled_data, load_model_data
from neurosim.training.run import create_setup

TABLES = Path(__file__).parents[1] / "fixtures/faults/tables"
BIRDS = TABLES / "birds.csv"
WING_MEDIAN = statistics.median([60, 81, 83, 64, 85, 66, 68, 89, 70, 91])
MASS_MEDIAN = statistics.median([15, 16, 17, 18, 19, 21, 22, 23, 24, 25, 26])
ROW_COUNT = 60
RNG = np.random.default_rng(0)
VOLTS, KINDS = RNG.normal(size=ROW_COUNT).round(3), ["on", "off"] * (ROW_COUNT // 2)


@pytest.fixture
def write_table(tmp_path):
    def write_file(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file


@pytest.fixture(scope="module")
def bird_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("birds") / "birds.npz"
    neurosim.train(BIRDS, epochs=100, out=path)
    return neurosim.load_model(path)


def format_table(name, cells, header=True):
    frame = pd.DataFrame({name: list(cells), "volts": VOLTS, "kind": KINDS})
    return frame.to_csv(index=False, header=header)


def get_encoder(data, **options):
    return create_setup(data, **options).initial_model.encoder


def test_each_decision_is_applied_stored_and_described(bird_model):
    assert bird_model.encoder.columns == ("site=north", "site=south", "wing", "mass")
    inputs = load_model_data(bird_model, BIRDS).inputs.tolist()
    assert inputs[:3] == [[0, 1, 60, 15], [1, 0, 81, 16], [1, 0, WING_MEDIAN, 17]]
    assert inputs[5] == [1, 0, 85, MASS_MEDIAN]
    assert bird_model.encoder.describe_inputs() == [
        '"tag": left out as an identifier (--include keeps it)',
        '"site": 2 one-hot inputs, for "north", "south"',
        f'"wing": filled 2 missing cells with the training median, {WING_MEDIAN}',
        f'"mass": filled 1 missing cell with the training median, {MASS_MEDIAN}',
    ]


@pytest.mark.parametrize(
    "data",
    [
        "tag,site,wing,mass,kind\nX1,south,?,20,wren\n",
        "MASS,wing,site\n20,NA,South\n",
        "X1,south,,20,wren\nX1,south,,20,wren\n",
        "south,n/a,20\nsouth,n/a,20\n",
        {"site": "south", "wing": np.nan, "mass": 20},
        pd.DataFrame({"mass": [20], "wing": [None], "site": pd.Categorical(["south"])}),
        [["X1", "south", None, 20]],
        ["south", None, 20],
        np.array([[0, 1, WING_MEDIAN, 20]]),
    ],
)
def test_later_data_is_encoded_like_the_training_data(bird_model, write_table, data):
    data = write_table(data) if isinstance(data, str) else data
    assert load_model_data(bird_model, data).inputs[0].tolist() == [0, 1, WING_MEDIAN, 20]


def test_unknown_category_sets_no_input_and_is_reported(bird_model, caplog):
    data = load_model_data(bird_model, {"site": "east", "wing": 70, "mass": 20})
    assert data.inputs.tolist() == [[0, 0, 70, 20]]
    assert 'training saw no "east" in "site"' in caplog.text


def test_statistics_come_from_training_rows_only():
    frame = pd.DataFrame({"site": ["a", "b", "b"] * 20, "volts": VOLTS, "kind": KINDS})
    test_rows = create_setup(frame, validation=0).test.rows
    frame.loc[test_rows, "volts"] += 1000
    frame.loc[test_rows[0], ["site", "volts"]] = "only in test", np.nan
    setup = create_setup(frame, validation=0)
    assert setup.initial_model.encoder.columns == ("site=a", "site=b", "volts")
    expected_median = np.median(np.delete(VOLTS, test_rows))
    assert setup.test.data.inputs[test_rows[0]].tolist() == [0, 0, expected_median]


@pytest.mark.parametrize(
    ("name", "cells", "exclusion"),
    [
        ("n", range(ROW_COUNT), "counter"),
        ("n", RNG.permutation(ROW_COUNT) + 500, "counter"),
        ("n", np.sort(RNG.permutation(80)[:ROW_COUNT]), "counter"),
        ("n", [f"{index:04}" for index in range(ROW_COUNT)], "counter"),
        ("PatientID", RNG.integers(10**6, size=ROW_COUNT), "identifier"),
        ("name", [f"part-{index // 2 + index % 5}x{index}" for index in range(60)], "identifier"),
        ("ticket", [f"PC {i}" if i % 4 == 0 else str(i * 37) for i in range(60)], "identifier"),
        ("day", [f"2024-03-{index % 3 + 1:02}" for index in range(ROW_COUNT)], "date"),
        ("day", [f"{index % 9 + 1}.3.2024 10:15" for index in range(ROW_COUNT)], "date"),
        ("day", [f"Mar {index % 9 + 1}, 2024" for index in range(ROW_COUNT)], "date"),
        ("timestamp", 1_700_000_000 + 60 * np.arange(ROW_COUNT), "date"),
        ("Date", 45_000 + np.arange(ROW_COUNT) // 9, "date"),
        ("note", [f"the lamp was on for {index} hours" for index in range(60)], "free text"),
        ("note", [""] * ROW_COUNT, "empty"),
        ("hertz", 10_000 * np.arange(1, ROW_COUNT + 1), None),
        ("price", RNG.integers(10**5, 10**6, ROW_COUNT), None),
        ("age", RNG.integers(18, 90, ROW_COUNT), None),
        ("Id", RNG.normal(size=ROW_COUNT), None),  # a drain current
        ("humid", RNG.integers(1000, size=ROW_COUNT), None),
        ("time", np.arange(ROW_COUNT) / 8, None),
        ("band", ["10-19", "20-29"] * 30, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_column_is_left_out_only_if_it_is_no_measurement(write_table, name, cells, exclusion):
    encoding = get_encoder(write_table(format_table(name, cells))).input_encoding
    assert [column.exclusion for column in encoding.columns] == [exclusion, None]


def test_include_and_exclude_overrule_detection(write_table):
    path = write_table(format_table("n", range(ROW_COUNT)))
    assert get_encoder(path, include="n").columns == ("n", "volts")
    assert get_encoder(path, exclude="volts").columns == ("n",)  # a sole counter stays
    assert len(get_encoder("iris", exclude=get_encoder("iris").columns[0]).columns) == 3
    for options, message in [
        ({"exclude": "volt"}, 'did you mean "volts"'),
        ({"exclude": "kind"}, "is the target"),
        ({"exclude": ["n", "volts"]}, "no input column remains"),
        ({"exclude": "n", "include": "n"}, "both name"),
    ]:
        with pytest.raises(InputError, match=message):
            create_setup(path, **options)


def test_network_with_an_input_per_column_keeps_a_counter(write_table):
    network = {"inputs": {"x": 2}, "layers": {"y": {"size": 1, "transfer": "logistic"}}}
    network["connections"] = [{"from": "x", "to": "y"}]
    path = write_table(format_table("n", range(ROW_COUNT)))
    assert get_encoder(path, network=network).columns == ("n", "volts")


def test_headerless_table_matches_with_or_without_its_counter(write_table):
    path = write_table(format_table("n", range(ROW_COUNT), header=False))
    model = create_setup(path).initial_model
    assert model.encoder.columns == ("column 2",)
    for text, targets in [("7,0.5,on", [["on"]]), ("7,0.5", None), ("0.5,1", [[1]]), ("0.5", None)]:
        data = load_model_data(model, write_table(f"{text}\n", "new.csv"))
        assert data.inputs.tolist() == [[0.5]]
        assert (data.targets if targets is None else data.targets.tolist()) == targets
    assert get_encoder(path, target="1", task="regress", exclude="3").columns == ("column 2",)


def test_counter_does_not_leak_the_class_or_spoil_later_rows():
    assert (
        neurosim.train(TABLES / "id_leak.csv", holdout=0.5, epochs=100).on_test.score.accuracy < 0.7
    )
    model = neurosim.train(TABLES / "iris_id.csv", epochs=200).model
    assert neurosim.predict(model, TABLES / "iris_id_new.csv").score.accuracy > 0.9


@pytest.mark.parametrize(
    ("cells", "columns", "first_rows"),
    [
        (["yes", "no", "Yes", "yes"], ("c=no", "c=yes"), [[0, 1], [1, 0], [0, 1]]),
        (["a", "?", "", "NA"], ("c=(missing)", "c=a"), [[0, 1], [1, 0], [1, 0]]),
        (["EU", "NA"], ("c=EU", "c=NA"), [[1, 0], [0, 1], [1, 0]]),
        (["2", "4", "more"], ("c=2", "c=4", "c=more"), [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        (["TRUE", "", "FALSE", "TRUE"], ("c",), [[1], [1], [0]]),
        (["$1,200.50", "-$3", "?", "$7"], ("c",), [[1200.5], [-3], [7]]),
        (["5 kg", "6.5 kg"], ("c",), [[5], [6.5], [5]]),
        (["1.5", "#DIV/0!", "2.5"], ("c",), [[1.5], [2], [2.5]]),
    ],
)
def test_cells_are_encoded(write_table, cells, columns, first_rows):
    path = write_table(format_table("c", np.resize(cells, ROW_COUNT)))
    data = create_setup(path, holdout=0).train.data
    assert (data.columns[:-1], data.inputs[:3, :-1].tolist()) == (columns, first_rows)


def test_numeric_category_matches_in_a_file_of_numbers(write_table):
    model = create_setup(write_table(format_table("c", ["2", "4", "more"] * 20))).initial_model
    assert load_model_data(model, {"c": 4, "volts": 0}).inputs.tolist() == [[0, 1, 0, 0]]


def test_only_the_most_frequent_categories_get_an_input():
    cells = [f"c{index}" for index in range(150) for _ in range(4 if index < 100 else 3)]
    frame = pd.DataFrame({"c": cells, "y": np.arange(len(cells)) % 2})
    assert set(get_encoder(frame, holdout=0).columns) == {f"c=c{index}" for index in range(100)}


@pytest.mark.parametrize("cell", ["inf", "5.l"])
def test_invalid_number_is_not_imputed(write_table, cell):
    with pytest.raises(InputError, match=f'row 3, column "c": "{cell}" is not a'):
        create_setup(write_table(format_table("c", [1.5, cell, *VOLTS[2:]])))


def test_missing_cells_can_drop_rows_or_stop_the_run():
    setup = create_setup(BIRDS, missing="drop")
    assert setup.train.data.inputs[:, 2].tolist() == [60, 81, 83, 64, 66, 68, 89, 70, 91]
    assert "skipped 3 rows with a missing cell (first: row 4)" in (
        setup.initial_model.encoder.describe_inputs()
    )
    assert len(load_labelled_data(setup.initial_model, BIRDS)) == 9
    for load_table in (
        lambda: load_model_data(setup.initial_model, BIRDS),
        lambda: create_setup(BIRDS, missing="error"),
        lambda: create_setup(BIRDS, sequence=True),
    ):
        with pytest.raises(InputError, match=r'row 4, column "wing": "\?"'):
            load_table()


def test_rows_without_a_target_are_skipped_in_training_but_predicted(write_table):
    path = write_table("x,y\n1.5,0\n2.5,?\n3.5,1\n4.5,\n5.5,1\nSource: bench 2\n")
    setup = create_setup(path)
    assert setup.train.data.inputs.tolist() == [[1.5], [3.5], [5.5]]
    assert setup.initial_model.encoder.task.labels == ((0, 1),)
    later = load_model_data(setup.initial_model, write_table("x,y\n1,0\n2,\n"))
    assert (later.inputs.tolist(), later.targets) == ([[1], [2]], None)
    assert (later.scorable.inputs.tolist(), later.scorable.targets.tolist()) == ([[1]], [[0]])


@pytest.mark.parametrize(
    "footer", ["15,34,49.5", "Total,34,49.5", "Total,34,49.5\nAverage,6.8,9.9"]
)
def test_totals_rows_are_skipped(write_table, footer):
    rows = "a,b,y\n1,7,8.5\n5,2,7\n2,9,11\n4,8,12\n3,8,11\n"
    data = create_setup(write_table(rows + footer)).train.data
    assert data.inputs.tolist() == [[1, 7], [5, 2], [2, 9], [4, 8], [3, 8]]


def test_unlabelled_totals_row_is_named_and_a_truth_table_has_none():
    lines = get_encoder(TABLES / "total_row.csv").describe_inputs()
    assert lines == ["skipped row 302, which summarizes the other rows"]
    rows = np.vstack([np.eye(5), np.ones(5)])
    assert len(create_setup(rows, [0, 0, 0, 0, 1, 1]).train) == 6
    sizes = 2.0 ** np.arange(14)
    assert len(create_setup(sizes, sizes / 3).train) == 14


@pytest.mark.parametrize(
    ("targets", "kind"),
    [
        (pd.read_csv(TABLES / "houses.csv")["price"], "regress"),
        (RNG.integers(10**6, size=500), "regress"),
        ([f"${price}.50" for price in range(100, 130)], "regress"),
        (range(10), "classify"),  # one prototype per digit
        ([-1, 1], "classify"),
        ([10, 20, 30] * 4, "classify"),
    ],
)
def test_task_is_inferred(targets, kind):
    frame = pd.DataFrame({"x": RNG.normal(size=len(targets)), "y": targets})
    assert get_encoder(frame).task.kind == kind


@pytest.mark.parametrize("task", [None, "classify"])
def test_unique_text_target_is_rejected(task):
    frame = pd.DataFrame({"x": np.zeros(10_000), "y": [f"n{index}" for index in range(10_000)]})
    with pytest.raises(InputError, match="10,000 different values in 10,000 rows.*--target"):
        create_setup(frame, task=task)


def test_constant_last_column_suggests_a_target():
    with pytest.raises(InputError, match="--target 1$"):
        create_setup(TABLES / "label_first.csv")


def test_blank_rows_are_rejected_in_a_sequence_and_recorded_otherwise(write_table):
    path = write_table("x,y\n1.5,2\n2.5,3.5\n\n,\n4,1\n7,0\n")
    with pytest.raises(InputError, match="row 5 is blank"):
        create_setup(path, sequence=True)
    assert load_model_data(create_setup(path).initial_model, path).blank_rows == (2, 2)


def test_finite_array_is_not_copied_and_its_gaps_are_filled():
    rows = RNG.normal(size=(30, 3))
    setup = create_setup(rows, KINDS[:30], holdout=0)
    assert np.shares_memory(setup.train.data.inputs, rows)
    masked = np.ma.masked_array(rows[:1], [[False, True, False]])
    for data in (masked, list(masked)):
        assert load_model_data(setup.initial_model, data).inputs[0, 1] == np.median(rows[:, 1])


def test_loaded_table_gives_the_files_setup_for_another_seed(write_table):
    path = write_table(format_table("c", ["", *VOLTS[1:]]))
    data = pickle.loads(pickle.dumps(create_setup(path).train.data))  # as a sweep passes it on
    expected, actual = (create_setup(source, seed=5) for source in (path, data))
    assert (
        actual.initial_model.encoder.input_encoding == expected.initial_model.encoder.input_encoding
    )
    assert np.array_equal(actual.train.data.inputs, expected.train.data.inputs)


def test_model_stores_the_dialect(write_table):
    path = write_table("1:2:3\n1.500:7:0\n2.000:8,5:1\n")
    model = create_setup(path, delimiter=":", header=1, decimal=",", target="3").initial_model
    assert load_model_data(model, path).inputs.tolist() == [[1500, 7], [2000, 8.5]]


def test_simulate_encodes_rows_and_rejects_gaps(bird_model):
    frame = pd.read_csv(io.StringIO("site,wing,mass\nnorth,80,20\nsouth,61,17\n"))
    simulated = neurosim.simulate(bird_model, frame).signals["y"]
    np.testing.assert_allclose(simulated, neurosim.predict(bird_model, frame).outputs)
    with pytest.raises(InputError, match='row 4, column "wing"'):
        neurosim.simulate(bird_model, BIRDS)


def test_estimator_makes_the_same_decisions(caplog):
    frame = pd.read_csv(BIRDS, na_values="?")
    inputs = frame.drop(columns="kind")
    estimator = neurosim.NeurosimClassifier(epochs=100).fit(inputs, frame["kind"])
    assert 'left out "tag"' in caplog.text
    expected = neurosim.predict(neurosim.train(BIRDS, epochs=100).model, BIRDS)
    assert estimator.predict_proba(inputs)[:, 1].tolist() == expected.outputs[:, 0].tolist()
    online = neurosim.NeurosimClassifier().partial_fit(
        inputs, frame["kind"], classes=["crow", "finch", "wren"]
    )
    assert online.model_.encoder.columns == estimator.model_.encoder.columns


def test_estimator_treats_masked_values_as_missing():
    rows, labels = np.ma.masked_greater([[0.5], [1.5], [99], [4.5]], 50), [0, 0, 1, 1]
    estimator = neurosim.NeurosimClassifier(epochs=5).fit(rows, labels)
    assert estimator.decision_function(rows)[2] == estimator.decision_function([[1.5]] * 4)[2]
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(rows, np.ma.masked_equal(labels, 1))


def test_raw_codes_follow_the_dialect_and_reject_gaps(write_table):
    options = {
        "raw": True,
        "backend": "fixed:s8/4",
        "rule": "adaline",
        "delimiter": ":",
        "epochs": 1,
    }
    path = write_table("x:y\n16:8\n0xF0:-8\n")
    result = neurosim.train(path, **options)
    assert result.setup.train.data.inputs.tolist() == [[1], [-1]]
    assert len(neurosim.predict(result.model, path, raw=True).predictions) == 2
    with pytest.raises(InputError, match='row 3, column "x" is empty'):
        neurosim.train(write_table("x:y\n16:8\n:4\n2:1\n"), **options)
    with pytest.raises(InputError, match="row 3 is blank"):
        neurosim.train(write_table("x:y\n16:8\n\n3:4\n2:1\n"), sequence=True, **options)


def test_predict_keeps_blank_rows_and_scores_the_labelled_ones(bird_model, cli):
    neurosim.save_model(bird_model, "birds.npz")
    Path("new.csv").write_text(
        "site,wing,mass,kind\nsouth,60,15,wren\n\nnorth,91,26,\nnorth,85,20,finch\n"
    )
    outcome = cli("predict", "birds.npz", "new.csv")
    assert outcome.out.splitlines() == ["kind", "wren", "", "finch", "finch"]
    assert "100.0%" in outcome.err
