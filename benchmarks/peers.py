"""The same work in other tools. Each function sets a job up, and returns it to be timed.

Compilation, data conversion and scoring are not in a peer's time. A training job returns the
trained layers, as a list of (weights, bias), and an inference job returns the classes.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HIDDEN, CLASSES = 64, 10


def draw_initial_weights(input_count):
    rng = np.random.default_rng(0)
    shapes = [(HIDDEN, input_count), (CLASSES, HIDDEN)]
    return [rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)) for shape in shapes]


def classify_rows(layers, x):
    """Returns the classes from `layers`, of which all but the last are logistic."""
    for weights, bias in layers[:-1]:
        x = 1 / (1 + np.exp(-(x @ np.asarray(weights).T + bias)))
    return np.argmax(x @ np.asarray(layers[-1][0]).T + layers[-1][1], axis=1)


def _build_jax_job(x, y, epochs, batch_size, weights, update_layers):
    """A jitted `lax.scan` over each epoch's shuffled batches, with the data on the device.

    Its matrices have a row per input, which is the faster layout.
    """
    import jax

    inputs, targets = jax.device_put((x, np.eye(CLASSES, dtype=np.float32)[y]))
    initial_layers = [(w.T.astype(np.float32), np.zeros(len(w), np.float32)) for w in weights]

    @jax.jit
    def run_epoch(layers, inputs, targets, batches):
        def run_step(layers, rows):
            return update_layers(layers, inputs[rows], targets[rows]), None

        return jax.lax.scan(run_step, layers, batches)[0]

    def run_job():
        rng, layers = np.random.default_rng(0), initial_layers
        for _ in range(epochs):
            batches = rng.permutation(len(x)).astype(np.int32).reshape(-1, batch_size)
            layers = run_epoch(layers, inputs, targets, batches.squeeze())
        return [(np.asarray(w).T, np.asarray(b)) for w, b in layers]

    return run_job


def build_jax_backprop_job(x, y, epochs, batch_size, rate):
    """Online: logistic outputs and squared loss. Batches: softmax and cross-entropy."""
    import jax

    def compute_loss(layers, inputs, targets):
        (w1, b1), (w2, b2) = layers
        potentials = jax.nn.sigmoid(inputs @ w1 + b1) @ w2 + b2
        if batch_size == 1:
            return 0.5 * ((targets - jax.nn.sigmoid(potentials)) ** 2).sum()
        return -(targets * jax.nn.log_softmax(potentials)).sum() / batch_size

    def update_layers(layers, inputs, targets):
        gradients = jax.grad(compute_loss)(layers, inputs, targets)
        return jax.tree.map(lambda value, gradient: value - rate * gradient, layers, gradients)

    return _build_jax_job(x, y, epochs, batch_size, draw_initial_weights(x.shape[1]), update_layers)


def build_jax_perceptron_job(x, y, epochs, rate):
    def update_layers(layers, inputs, targets):
        [(weights, bias)] = layers
        change = rate * (targets - (inputs @ weights + bias >= 0))
        return [(weights + inputs[:, None] * change, bias + change)]

    return _build_jax_job(x, y, epochs, 1, [np.zeros((CLASSES, x.shape[1]))], update_layers)


def _build_onnx_model(layers):
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants, source = [], [], "x"
    for index, (weights, bias) in enumerate(layers):
        names = f"w{index}", f"b{index}"
        for name, values in zip(names, (weights.T, bias), strict=True):
            constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        nodes.append(helper.make_node("Gemm", [source, *names], [source := f"v{index}"]))
        if index < len(layers) - 1:
            nodes.append(helper.make_node("Sigmoid", [source], [source := f"y{index}"]))
    ports = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])]
        for name, width in (("x", layers[0][0].shape[1]), (source, CLASSES))
    )
    graph = helper.make_graph(nodes, "network", *ports, constants)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])


def _quantize_onnx_model(model, pixels):
    """Applies ONNX Runtime's static quantization, and makes the input's bytes its codes."""
    import onnx
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": pixels[:1000] / np.float32(255)}])

        def get_next(self):
            return next(self.batches, None)

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "quantized.onnx")
        quantization.quantize_static(
            model,
            path,
            Reader(),
            quant_format=quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        model = onnx.load(path)
    input_quantizer = next(node for node in model.graph.node if node.input[0] == "x")
    model.graph.node.remove(input_quantizer)
    model.graph.input[0].name = input_quantizer.output[0]
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    return model


def build_onnx_runtime_job(x, layers, chunk_row_count):
    """Runs in float32, or in int8 if `x` is bytes, on `chunk_row_count` rows per call."""
    import onnxruntime

    model = _build_onnx_model(layers)
    if x.dtype == np.uint8:
        model = _quantize_onnx_model(model, x)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    name = session.get_inputs()[0].name
    chunks = np.split(x, range(chunk_row_count, len(x), chunk_row_count))

    def run_job():
        outputs = [session.run(None, {name: chunk})[0] for chunk in chunks]
        return np.concatenate(outputs).argmax(axis=1)

    return run_job


_LIQUID_LOOP = """
#include <liquid/liquid.h>
void run_filter(float *x, float *desired, float *y, int count, int taps, int epochs, float rate) {
    eqlms_rrrf filter = eqlms_rrrf_create(NULL, taps);
    eqlms_rrrf_set_bw(filter, rate);
    while (epochs--)
        for (int i = 0; i < count; i++) {
            eqlms_rrrf_push(filter, x[i]);
            eqlms_rrrf_execute(filter, &y[i]);
            eqlms_rrrf_step(filter, desired[i], y[i]);
        }
    eqlms_rrrf_destroy(filter);
}
"""


def build_liquid_lms_job(signal, desired, tap_count, epochs, rate):
    """liquid-dsp's equalizer, which normalizes its rate, in a C loop. The job returns y."""
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/loop.so"
        command = ["cc", "-w", "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", path]
        subprocess.run([*command, "-lliquid"], input=_LIQUID_LOOP, text=True, check=True)
        library = ctypes.CDLL(path)
    arrays = signal, desired, np.empty_like(desired)

    def run_job():
        pointers = (array.ctypes for array in arrays)
        library.run_filter(*pointers, len(signal), tap_count, epochs, ctypes.c_float(rate))
        return arrays[2]

    return run_job


class _FixedArithmetic:
    """s16/12, half_even and saturating, with a table for the logistic function."""

    def __init__(self):
        import apytypes

        self.array = apytypes.APyFixedArray
        self.modes = apytypes.QuantizationMode.RND_CONV, apytypes.OverflowMode.SAT
        self.table = np.rint(4096 / (1 + np.exp(-np.arange(-2048, 2048) / 256))).astype(np.int64)

    def to_fixed(self, values):
        return self.array.from_float(np.ascontiguousarray(values), int_bits=4, frac_bits=12)

    def quantize_result(self, exact):
        return exact.cast(4, 12, *self.modes)

    def apply_logistic(self, potential):
        cells = np.clip(np.floor(potential.to_numpy() * 256 + 0.5), -2048, 2047).astype(int)
        return self.to_fixed(self.table[cells + 2048] / 4096)


def build_apytypes_online_job(x, y, rate):
    apy = _FixedArithmetic()
    one, r = apy.to_fixed([[1.0]]), apy.array.from_float([[rate]], int_bits=1, frac_bits=11)

    def run_job():
        w1, w2 = map(apy.to_fixed, draw_initial_weights(x.shape[1]))
        b1, b2 = apy.to_fixed(np.zeros((HIDDEN, 1))), apy.to_fixed(np.zeros((CLASSES, 1)))
        for row, target in zip(x, np.eye(CLASSES)[y], strict=True):
            inputs = apy.to_fixed(row[:, None])
            hidden = apy.apply_logistic(apy.quantize_result(w1 @ inputs + b1))
            out = apy.apply_logistic(apy.quantize_result(w2 @ hidden + b2))
            error = apy.quantize_result(apy.to_fixed(target[:, None]) - out)
            d2 = apy.quantize_result(error * apy.quantize_result(out * (one - out)))
            d1 = apy.quantize_result(
                apy.quantize_result(w2.T @ d2) * apy.quantize_result(hidden * (one - hidden))
            )
            # Rounding and overflow are two casts, since the update is rounded before it is added.
            w2, b2, w1, b1 = (
                apy.quantize_result(w + change.cast(12, 12, apy.modes[0]))
                for w, change in (
                    (w2, (d2 * r) @ hidden.T),
                    (b2, d2 * r),
                    (w1, (d1 * r) @ inputs.T),
                    (b1, d1 * r),
                )
            )
        return [(w.to_numpy(), b.to_numpy()[:, 0]) for w, b in ((w1, b1), (w2, b2))]

    return run_job


def build_apytypes_inference_job(x, layers):
    apy = _FixedArithmetic()
    layers = [(apy.to_fixed(w.T), apy.to_fixed(b[None, :])) for w, b in layers]

    def run_job():
        values = apy.to_fixed(x)
        for w, b in layers:
            values = apy.apply_logistic(apy.quantize_result(values @ w + b))
        return values.to_numpy().argmax(axis=1)

    return run_job
