"""The input files of commands.py. `make_input("table.csv", 1000)` writes one, at a given size."""

import gzip
import itertools
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from onnx.helper import make_graph, make_model, make_node, make_tensor_value_info
from PIL import Image
from vcd import VCDWriter

import neurosim
from neurosim.logic.examples import copy_example

INPUT_COUNT, CLASS_COUNT = 16, 4


def generate_frame(row_count):
    inputs = np.random.default_rng(0).normal(size=(row_count, INPUT_COUNT)).round(3)
    frame = pd.DataFrame(inputs).add_prefix("x")
    return frame.assign(kind=np.array(list("abcd"))[inputs[:, :CLASS_COUNT].argmax(axis=1)])


def write_csv(path, row_count):
    generate_frame(row_count).to_csv(path, index=False)


def write_text_columns(path, row_count):
    """A gzipped table with categories, prices, dates and missing cells."""
    frame, random = generate_frame(row_count).iloc[:, -5:], np.random.default_rng(1)
    frame.insert(0, "colour", random.choice(["red", "green", "blue", ""], row_count))
    frame.insert(0, "price", [f"${cents / 100}" for cents in random.integers(1, 10**5, row_count)])
    frame.insert(0, "date", pd.date_range("2020-01-01", periods=row_count, freq="min"))
    path.write_bytes(gzip.compress(frame.to_csv(index=False).encode(), 1))


def write_workbook(path, row_count):
    generate_frame(row_count).to_excel(path, index=False)


def write_arff(path, row_count):
    frame = generate_frame(row_count)
    attributes = "".join(f"@attribute {name} numeric\n" for name in frame.columns[:-1])
    rows = frame.to_csv(index=False, header=False)
    path.write_text(f"@relation rows\n{attributes}@attribute kind {{a,b,c,d}}\n@data\n{rows}")


def write_libsvm(path, row_count):
    with path.open("w") as file:
        for *values, kind in generate_frame(row_count).itertuples(index=False):
            print(ord(kind), *(f"{i}:{value}" for i, value in enumerate(values, 1)), file=file)


def write_images(directory, image_count):
    images = np.random.default_rng(0).integers(256, size=(image_count, 28, 28), dtype=np.uint8)
    for index, pixels in enumerate(images):
        (directory / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / "ab"[index % 2] / f"{index}.png")


def write_model(path, hidden_count, backend="fixed:s16/12"):
    neurosim.train(generate_frame(200), backend=backend, hidden=hidden_count, epochs=2, out=path)


def write_onnx(path, hidden_count):
    shapes = {"w1": (INPUT_COUNT, hidden_count), "w2": (hidden_count, CLASS_COUNT)}
    random = np.random.default_rng(0)
    graph = make_graph(
        [
            make_node("MatMul", ["x", "w1"], ["potential"]),
            make_node("Relu", ["potential"], ["hidden"]),
            make_node("MatMul", ["hidden", "w2"], ["y"]),
        ],
        "network",
        [make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, INPUT_COUNT])],
        [make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, CLASS_COUNT])],
        [
            onnx.numpy_helper.from_array(random.normal(size=shape).astype(np.float32), name)
            for name, shape in shapes.items()
        ],
    )
    onnx.save(make_model(graph), path)


def write_circuit(path, size):
    copy_example("serial_adder", path.parent)


def write_circuit_input(path, tick_count):
    bits = np.random.default_rng(0).integers(2, size=(tick_count, 2))
    pd.DataFrame(bits, columns=["x[0]", "x[1]"]).to_csv(path, index=False)


def write_csv_trace(path, step_count):
    data = make_input("table.csv", step_count)
    neurosim.export(make_input("fixed.npz", 32), to="vectors", data=data, out=path.stem)
    pd.read_csv(f"{path.stem}/vectors.csv").filter(regex="^(x_input|y_output)").to_csv(
        path, index=False
    )


def write_vcd_trace(path, step_count):
    frame = pd.read_csv(make_input("trace.csv", step_count))
    with path.open("w") as file, VCDWriter(file, "1 ns") as writer:
        clock = writer.register_var("top", "clk", "wire", 1)
        wires = [writer.register_var("top", name, "wire", 16) for name in frame.columns]
        for step, codes in enumerate(frame.to_numpy().tolist()):
            for wire, code in zip([clock, *wires], [0, *codes], strict=True):
                writer.change(wire, 10 * step, code)
            writer.change(clock, 10 * step + 5, 1)


def write_truth_table(path, row_count):
    """The first rows of the majority function of 13 inputs."""
    frame = pd.DataFrame([*itertools.product((0, 1), repeat=13)][::-1]).add_prefix("x")
    frame = frame.assign(y=(frame.sum(axis=1) > 6).astype(int)).sample(row_count, random_state=0)
    frame.to_csv(path, index=False)


def write_gate(path, row_count):
    """A neuron whose truth table has the most rows that do not exceed `row_count`."""
    input_count = row_count.bit_length() - 1
    path.write_text(
        f'[inputs]\nx = {input_count}\n[layers.y]\nsize = 1\ntransfer = "step"\nthreshold = 3\n'
        '[[connections]]\nfrom = "x"\nto = "y"\nweights = [' + str([1] * input_count) + "]\n"
    )


_WRITERS = {
    "table.csv": write_csv,
    "text.csv.gz": write_text_columns,
    "table.xlsx": write_workbook,
    "table.arff": write_arff,
    "table.libsvm": write_libsvm,
    "images": write_images,
    "fixed.npz": write_model,
    "float.npz": lambda path, hidden_count: write_model(path, hidden_count, "float"),
    "network.onnx": write_onnx,
    "serial_adder.toml": write_circuit,
    "bits.csv": write_circuit_input,
    "trace.csv": write_csv_trace,
    "trace.vcd": write_vcd_trace,
    "majority.csv": write_truth_table,
    "gate.toml": write_gate,
}


@cache
def make_input(name, size):
    """Returns the path of the input `name`, under the current directory."""
    path = Path("inputs", str(size), name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _WRITERS[name](path, size)
    return path
