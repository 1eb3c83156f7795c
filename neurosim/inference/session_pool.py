"""The inference sessions of recently used models, so that repeated calls build nothing."""

from dataclasses import replace
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurosim.inference.batch_runner import estimate_row_cost
from neurosim.inference.data_binding import DataBinding
from neurosim.inference.session import InferenceSession
from neurosim.model.model import Model
from neurosim.rules import Rule

MAX_POOL_COUNT = 32
_MAX_PADDED_BATCH_COST = 10**8  # multiplications; a larger network gets no rows that it won't use

_POOLS: WeakKeyDictionary[Model, SessionPool] = WeakKeyDictionary()
_POOLS_LOCK = Lock()


class SessionPool:
    """The idle sessions of one model. A thread takes one for a call, and then returns it.

    Attributes:
        binding: The plan and the backend, for a copy of the model. A reference to the model itself
            would keep it alive.
        row_cost: The multiplications per row.
    """

    def __init__(self, model: Model) -> None:
        self.binding = DataBinding(replace(model))
        self.row_cost = estimate_row_cost(self.binding)
        self._network, self._arrays = model.network, _list_constant_arrays(model)
        self._layers = tuple(model.network.layers.values())  # so that no id is reused
        self._signature = self._compute_signature()
        # A rule's own inference kernel may keep state in arrays, which a session does not reset.
        self._reuses_sessions = type(model.rule).answer is Rule.answer
        self._idle_sessions: tuple[list[InferenceSession], ...] = [], []  # for one row; for several
        capacity = model.rule.inference_batch_size
        self._min_capacity = capacity if capacity * self.row_cost <= _MAX_PADDED_BATCH_COST else 0

    def is_stale(self) -> bool:
        """Returns whether a mutable part of the model has changed since the pool was created."""
        return self._compute_signature() != self._signature

    def acquire_session(self, batch_size: int) -> InferenceSession:
        """Returns a session for the caller's sole use. Its capacity depends on no earlier call."""
        capacity = max(batch_size, self._min_capacity) if batch_size > 1 else 1
        try:
            session = self._idle_sessions[capacity > 1].pop()  # atomic, unlike a test and a pop
        except IndexError:
            return InferenceSession(self.binding, capacity)
        return session if session.capacity == capacity else InferenceSession(self.binding, capacity)

    def release_session(self, session: InferenceSession) -> None:
        if self._reuses_sessions:
            self._idle_sessions[session.capacity > 1].append(session)

    def _compute_signature(self) -> list[Any]:
        """A model is frozen, except for two dicts and any array that is writable, as in a copy."""
        network = self._network
        signature: list[Any] = [array.flags.writeable and array.tobytes() for array in self._arrays]
        signature += *network.inputs.items(), *network.layers, *map(id, network.layers.values())
        return signature


def get_session_pool(model: Model) -> SessionPool:
    """Returns the pool of `model`. It lasts while `model` lives, or until newer pools evict it."""
    pool = _POOLS.get(model)
    if pool is None or pool.is_stale():
        pool = SessionPool(model)
        with _POOLS_LOCK:
            _POOLS[model] = pool
            for old_model in list(_POOLS)[:-MAX_POOL_COUNT]:
                del _POOLS[old_model]
    return pool


def _list_constant_arrays(model: Model) -> list[Any]:
    """Returns the arrays whose values a session copies."""
    scaling, summary = model.encoder.inputs, model.trained_rows
    arrays: list[Any] = [scaling.offset, scaling.gain, summary and summary.input_range]
    for layer in model.network.layers.values():
        arrays += layer.bias, layer.threshold
    for connection in model.network.connections:
        arrays += connection.weights, connection.mask, getattr(connection.synapses, "weights", None)
    return [array for array in arrays if isinstance(array, np.ndarray)]
