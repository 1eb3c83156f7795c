"""A model or a circuit as a file to download."""

import shutil
import tempfile
from pathlib import Path

from neurosim.api.export import export
from neurosim.backends.spec import Backend, parse_backend_string
from neurosim.model.model import Model
from neurosim.model.serialization import save_model
from neurosim.network.graph import Network
from neurosim.playground.encoding import Reply, encode_file

_FALLBACK_BACKEND = parse_backend_string("fixed:s24/12")  # covers weights up to +-2048


def build_model_file(model: Model) -> Reply:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.npz")
        save_model(model, path)
        return encode_file(path.name, path.read_bytes())


def build_export_archive(source: Model | Network, backend: Backend, target: str) -> Reply:
    """Returns a ZIP file of what `export --to target` writes.

    Only `fixed` can be exported, so another `backend` is replaced, and the reply says so.
    """
    export_backend = backend if backend.name == "fixed" else _FALLBACK_BACKEND
    with tempfile.TemporaryDirectory() as directory:
        output_directory = Path(directory, f"network_{target}")
        export(source, to=target, out=output_directory, backend=export_backend)
        path = Path(shutil.make_archive(str(output_directory), "zip", output_directory))
        reply = encode_file(path.name, path.read_bytes())
    if export_backend != backend:
        reply["note"] = f"Export needs fixed point, so it quantized to {export_backend}."
    return reply
