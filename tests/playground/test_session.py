"""The requests of a page, without a browser. The command line gives the expected values."""

import io
import json
import shlex
import zipfile
from base64 import b64decode, b64encode
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.playground import limits
from neurosim.playground.session import Session

POINTS = [[-0.5, -0.4, 0], [-0.3, 0.2, 0], [0.6, 0.1, 1], [0.4, 0.7, 1]]
CURVE = [[-0.8, 0.1], [-0.2, 0.5], [0.3, -0.4], [0.7, 0.2]]


class Client:
    def __init__(self, session):
        self.session = session

    def send_request(self, request_name, **arguments):
        return json.loads(self.session.handle_request(json.dumps([request_name, arguments])))

    def start_learning(self, data, backend="fixed", **options):
        return self.send_request(
            "start_learning", data=data, options=options, backends=["float", backend]
        )

    def upload_file(self, request_name, name, content):
        return self.send_request(request_name, name=name, content=b64encode(content).decode())

    def download_file(self, request_name, **arguments):
        reply = self.send_request(request_name, **arguments)
        Path(reply["name"]).write_bytes(b64decode(reply["content"]))
        return reply


@pytest.fixture
def client(cli):
    with closing(Session(None)) as session:
        yield Client(session)


def run_command(cli, reply):
    return cli(*shlex.split(reply["command"])[1:], "--json").json


def load_weights(path="model.npz"):
    return [each.weights.tolist() for each in neurosim.load_model(path).network.connections]


@pytest.mark.parametrize(
    ("data", "backend", "options"),
    [
        ("moons", "float", {}),
        ("iris", "fixed:s12/8,update_rounding=stochastic", {}),
        ("iris", "mark1:preset=worn", {"hidden": "4", "momentum": "0.5", "shuffle": "false"}),
        ("moons", "fixed", {"validation": "0.2", "class_weight": "balanced"}),
        ("diabetes", "fixed", {"schedule": "step", "epochs": "8"}),
        ("clusters", "fixed", {"rule": "kohonen", "grid": "3x3"}),
        (POINTS, "fixed", {"rule": "perceptron", "training": "forced", "epochs": "9"}),
        (POINTS, "fixed", {"rule": "competitive", "units": "2"}),
        (CURVE, "fixed", {"batch": "1"}),
    ],
)
def test_command_reproduces_a_run_paused_within_an_epoch(client, cli, data, backend, options):
    client.start_learning(data, backend, **options)
    for unit in ("epoch", "step", "epoch", "epoch", "step"):
        client.send_request("advance_learning", unit=unit, count=1)
    if not isinstance(data, str):
        client.download_file("download_learning", run=1, target="data")
    result = run_command(cli, client.send_request("format_learning_command", run=1))
    run = client.send_request("advance_learning", unit="step", count=0)["runs"][1]
    assert run["epochs"] == result["epochs"] == 4
    assert [each["weights"] for each in run["network"]["connections"]] == load_weights()
    assert run["losses"] == [result[split]["loss"] for split in ("train", "test") if result[split]]
    findings = client.send_request("diagnose_learning")["findings"][1]
    assert findings == [finding["text"] for finding in result["findings"]]


def test_last_step_has_the_perceptron_rules_values_and_codes(client):
    client.start_learning(
        "and", "fixed:s8/4", rule="perceptron", init="zeros", rate="1", shuffle="false"
    )
    step = client.send_request("advance_learning", unit="epoch", count=1)["runs"][1]["lastStep"]
    # Row 1 set the bias to -1. Row 4, (1, 1), is the next error, and adds 1 to every weight.
    assert step["row"] == 4
    assert step["signals"]["potential"] == {"value": -1, "code": -16}
    codes = [(term["before"]["code"], term["after"]["code"]) for term in step["terms"]]
    assert codes == [(0, 16), (0, 16), (-16, 0)]


def test_regions_and_neuron_line_agree_with_the_predictions(client):
    scene = client.start_learning("moons", rule="adaline")["scene"]
    run = client.send_request("advance_learning", unit="epoch", count=1)["runs"][0]
    points, ((x_min, x_max), (y_min, y_max)) = np.array(scene["points"]), scene["bounds"]
    potentials = points @ run["lines"][0][:2] + run["lines"][0][2]
    assert (potentials >= 0).tolist() == run["predictions"]
    classes = np.frombuffer(b64decode(run["regions"]["classes"]), np.uint8).reshape(100, 100)
    rows = (100 * (y_max - points[:, 1]) / (y_max - y_min)).astype(int)
    columns = (100 * (points[:, 0] - x_min) / (x_max - x_min)).astype(int)
    assert np.mean(classes[rows, columns] == run["predictions"]) > 0.97


def test_diverged_run_does_not_stop_the_other(client):
    client.start_learning("diabetes", rule="adaline", rate="1000", epochs="3")
    for _ in range(3):
        diverged, other = client.send_request("advance_learning", unit="epoch", count=1)["runs"]
    assert "diverged" in diverged["failure"] and other["epochs"] == 3


@pytest.mark.parametrize("target", ["c", "verilog"])
def test_download_holds_the_files_of_export(client, cli, target):
    client.start_learning("xor", hidden="2")
    client.send_request("advance_learning", unit="step", count=1)
    client.download_file("download_learning", run=1, target="model")
    assert cli("export", "model.npz", "--to", target, "--out", "expected").code == 0
    reply = client.send_request("download_learning", run=1, target=target)
    archive = zipfile.ZipFile(io.BytesIO(b64decode(reply["content"])))
    expected = {path.name: path.read_bytes() for path in Path("expected").iterdir()}
    assert {name: archive.read(name) for name in archive.namelist()} == expected
    assert "quantized" in client.send_request("download_learning", run=0, target=target)["note"]


@pytest.mark.parametrize("figures", [["X", "E"], ["A", "B", "C"]])
def test_command_reproduces_the_machines_lessons(client, cli, figures):
    settings = {"rotation": "30", "noise": "0", "rate": "0.25", "backend": "mark1:preset=worn"}
    client.send_request("start_machine", figures=figures, **settings)
    assert "teach" in client.send_request("format_machine_command")["error"]
    for _ in range(9):
        client.send_request("present_example", teach=True)
    frame = client.send_request("present_retina", retina=[0, 1, 1, 0, 0] * 80, label=figures[1])
    client.download_file("download_machine", target="data")
    run_command(cli, client.send_request("format_machine_command"))
    expected = [weight for matrix in load_weights()[1::2] for weight in matrix[0]]
    assert frame["weights"] == expected and any(expected)


def test_no_request_reads_a_path_that_it_names(client):
    table, backend = Path("table.csv").resolve(), Path("chip.toml").resolve()
    table.write_text("from,to,weight\n0,0,1\n")
    backend.write_text('name = "fixed"')
    connection = {"from": "x", "to": "y", "synapses": str(table)}
    network = {"inputs": {"x": 1}, "layers": {"y": {"size": 1}}, "connections": [connection]}
    circuit = {"network": network, "rows": [], "backend": "float"}
    for reply, message in [
        (client.start_learning(str(table)), "is not a built-in data set"),
        (client.start_learning("xor", str(backend)), "there is no backend"),
        (client.start_learning("xor", test=str(table)), 'there is no option "test"'),
        (client.start_learning("xor", network=str(backend)), 'there is no option "network"'),
        (client.send_request("open_circuit_example", name=str(backend)), "there is no example"),
        (client.send_request("simulate_circuit", circuit=circuit), "synapses should be rows"),
        (
            client.send_request("open_circuit_definition", text=json.dumps(network)),
            "network's directory",
        ),
    ]:
        assert message in reply["error"]


def test_upload_is_not_written_to_the_path_in_its_name(client):
    path = Path("uploaded.csv").resolve()
    assert client.upload_file("upload_table", str(path), b"a,b\n1,2\n") == {}
    assert not path.exists()


def test_invalid_upload_gets_the_command_lines_message(client, cli):
    content = b"a,b,class\n1,2,x\n3,4,x\n"
    Path("single.csv").write_bytes(content)
    client.upload_file("upload_table", "single.csv", content)
    assert f"error: {client.start_learning('upload')['error']}\n" == cli("train", "single.csv").err


def test_startup_data_is_opened_and_named_in_the_command(cli):
    Path("my data.csv").write_text("a,b,class\n0,0,no\n0,1,no\n1,0,no\n1,1,yes\n")
    with closing(Session("my data.csv")) as session:
        client = Client(session)
        assert client.start_learning("startup")["scene"]["labels"] == ["no", "yes"]
        assert (
            run_command(cli, client.send_request("format_learning_command", run=1))["epochs"] == 0
        )


def test_sizes_past_the_limits_are_refused(client):
    def simulate_layer(size, tick_count):
        network = {"layers": {"y": {"size": size}}}
        circuit = {"network": network, "rows": [[]] * tick_count, "backend": "float"}
        return client.send_request("simulate_circuit", circuit=circuit)

    for reply, unit in [
        (client.start_learning("xor", hidden="5000,5000"), "neurons"),
        (client.start_learning("xor", hidden="510,510"), "weights"),
        (client.start_learning("xor", association="1000000"), "association units"),
        (client.start_learning("xor", rule="kohonen", grid="1000x1000"), "neurons"),
        (client.start_learning(POINTS * 300), "points"),
        (client.upload_file("upload_table", "a.csv", b"1" * (limits.MAX_TABLE_BYTES + 1)), "bytes"),
        (simulate_layer(65, 0), "neurons"),
        (simulate_layer(1, limits.MAX_TICKS + 1), "ticks"),
    ]:
        assert f"{unit}, and the playground's limit is" in reply["error"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not JSON"),
        ('["close", {}]', "known name"),
        ('["advance_learning", {"unit": "year", "count": 1}]', "invalid request: unit"),
        ('["diagnose_learning", {}]', "no run has started"),
    ],
)
def test_malformed_request_gets_an_error(client, text, message):
    assert message in json.loads(client.session.handle_request(text))["error"]
