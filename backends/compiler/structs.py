"""Records in memory that Python and compiled code share. A kernel receives one as a pointer."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import (
    Annotated,
    Any,
    Literal,
    Self,
    TypeAliasType,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from numpy.typing import NDArray

# Annotations for array fields. The metadata is a dtype, or the name of a field of `ElementTypes`.
type StorageArray = Annotated[NDArray[Any], "storage_dtype"]
type NarrowArray = Annotated[NDArray[Any], "narrow_dtype"]
type WideArray = Annotated[NDArray[Any], "wide_dtype"]
type Int64Array = Annotated[NDArray[Any], "int64"]
type Int32Array = Annotated[NDArray[Any], "int32"]
type Float64Array = Annotated[NDArray[Any], "float64"]
type Float32Array = Annotated[NDArray[Any], "float32"]
type Uint8Array = Annotated[NDArray[Any], "uint8"]

type ArenaSnapshot = list[bytes]  # the contents of each block of a `StructArena`

CACHE_LINE_BYTES = 64
_WORD_BYTES = 8
_ARENA_BLOCK_BYTES = 2**15
_OPAQUE_DTYPES = {"int128": "V16", "int256": "V32"}  # NumPy has no integers wider than 64 bits


@dataclass(frozen=True)
class ElementTypes:
    """The dtypes of one run. A kernel that depends on them is compiled once per combination."""

    storage_dtype: str  # signals and weights
    narrow_dtype: str  # arithmetic that a bound on the operands proves free of overflow
    wide_dtype: str  # arithmetic that cannot overflow for any operands

    @property
    def tag(self) -> str:
        return f"{self.storage_dtype}_{self.narrow_dtype}_{self.wide_dtype}"


@dataclass(frozen=True)
class StructField:
    """The position and type of a field.

    An array field takes three words: the pointer, then the start and the end of its valid index
    range, which only bounds-checked kernels read. A list field points to a length followed by
    struct pointers.
    """

    offset: int  # in 8-byte words
    kind: Literal["int", "bool", "float", "struct", "embedded", "list", "array", "function"]
    target: Any = None  # the struct class, or the metadata of an array annotation

    @property
    def word_count(self) -> int:
        if self.kind == "embedded":
            return _count_words(self.target)
        return 3 if self.kind == "array" else 1

    @property
    def uses_element_types(self) -> bool:
        return self.target in ("storage_dtype", "narrow_dtype", "wide_dtype")

    def get_dtype_name(self, element_types: ElementTypes | None) -> str:
        """Returns the dtype of an array field in a run with `element_types`."""
        return str(getattr(element_types, self.target, self.target))


class Struct:
    """A record whose class annotations declare its fields. Every field starts as zero or null.

    A subclass appends its fields to those of its base class, so a kernel that takes the base class
    accepts the subclass.

    Kernels index an array as flat memory, so assigning one checks its dtype and layout. It must be
    C-contiguous, or be a matrix with contiguous rows whose row stride, in elements, equals the
    struct's `stride` field. A dtype that depends on the run is checked from the time that the
    struct is first passed to a kernel: see `bind_element_types`.

    Args:
        **fields: Initial values by field name.

    Raises:
        TypeError: An array has the wrong dtype or layout.
    """

    _element_types: ElementTypes | None = None

    def __init__(self, **fields: Any) -> None:
        byte_count = max(_count_words(type(self)), 1) * _WORD_BYTES
        arena = _ACTIVE_ARENA.get()
        self._bind_memory(*(arena.allocate_bytes if arena else _allocate_bytes)(byte_count))
        if "stride" in fields:  # arrays are checked by it
            self.__setattr__("stride", fields.pop("stride"))
        for name, value in fields.items():
            self.__setattr__(name, value)

    def _bind_memory(self, memory: memoryview, address: int) -> None:
        """Stores the fields in the bytes `memory`, which start at `address`."""
        vars(self).update(
            _memory=memory, _words=memory.cast("q"), _floats=memory.cast("d"), address=address
        )

    def copy(self, contents: bytes | None = None) -> Self:
        """Returns a shallow copy: pointer fields are shared, and embedded structs are copied.

        Args:
            contents: The copy's memory, from `StructArena.read_struct`. Default: this struct's.
        """
        duplicate = type(self)()
        duplicate._memory[:] = self._memory if contents is None else contents
        duplicate._copy_references(self)
        return duplicate

    def _copy_references(self, source: Struct) -> None:
        for name, value in vars(source).items():
            if isinstance(value, EmbeddedStruct):
                getattr(self, name)._copy_references(value)
            else:
                vars(self).setdefault(name, value)

    def __getattr__(self, name: str) -> Any:
        """Reads an embedded struct, or a null pointer. `get_layout` defines the scalar getters."""
        field = get_layout(type(self)).get(name)
        if field is None:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        if field.kind == "embedded":  # created on first use
            embedded, start = field.target.__new__(field.target), field.offset * _WORD_BYTES
            embedded._bind_memory(self._memory[start:], self.address + start)
            vars(embedded)["_element_types"] = self._element_types
            return vars(self).setdefault(name, embedded)
        return [] if field.kind == "list" else None  # an assigned pointer is found in `vars(self)`

    def __setattr__(self, name: str, value: Any) -> None:
        field = get_layout(type(self)).get(name)
        if field is None or field.kind == "embedded":
            raise AttributeError(f"{type(self).__name__} has no assignable field {name!r}")
        if field.kind in ("int", "bool"):
            self._words[field.offset] = int(value)
        elif field.kind == "float":
            self._floats[field.offset] = value
        else:
            self._set_pointer(name, field, value)
            vars(self)[name] = value  # also keeps the memory alive

    def _set_pointer(self, name: str, field: StructField, value: Any) -> None:
        words, offset = self._words, field.offset
        if field.kind == "array":
            self._check_dtype(name, field, value, self._element_types)
            words[offset + 1], words[offset + 2] = self._get_index_range(name, value)
            words[offset] = get_address(value)
            return
        if self._element_types and field.kind != "function":
            for struct in value if field.kind == "list" else [value]:
                bind_element_types(struct, self._element_types)
        if field.kind == "list":
            pointers = np.array([len(value), *(item.address for item in value)], np.int64)
            vars(self)[f"_{name}_pointers"], words[offset] = pointers, get_address(pointers)
        else:
            words[offset] = value.address

    def _check_dtype(
        self, name: str, field: StructField, array: Any, element_types: ElementTypes | None
    ) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(
                f"{type(self).__name__}.{name} must be a NumPy array, not {type(array).__name__}"
            )
        if element_types or not field.uses_element_types:
            expected = field.get_dtype_name(element_types)
            if array.dtype != _get_numpy_dtype(expected):
                raise TypeError(
                    f"{type(self).__name__}.{name} must have dtype {expected}, not {array.dtype}"
                )

    def _get_index_range(self, name: str, array: NDArray[Any]) -> tuple[int, int]:
        """Returns the start and the end of the flat indices that `array` spans."""
        if array.flags.c_contiguous:
            return 0, array.size
        stride = getattr(self, "stride", None)
        if stride is None or array.strides != (stride * array.itemsize, array.itemsize):
            alternative = "" if stride is None else f", or have a row stride of {stride} elements"
            raise TypeError(
                f"{type(self).__name__}.{name} must be C-contiguous{alternative}, but it has shape "
                f"{array.shape} and byte strides {array.strides}"
            )
        last_row_start = (len(array) - 1) * stride  # rows may overlap or run backwards
        return min(last_row_start, 0), max(last_row_start, 0) + array.shape[1]


class EmbeddedStruct(Struct):
    """A group of fields that is stored inside its owner, so that access needs no extra load."""


class StructArena:
    """Adjacent memory for structs, so that all their fields can be saved and restored at once.

    A snapshot holds pointers, but not the arrays that they point to. The caller must keep the
    targets of its pointers alive, and reassign any pointer field that it has assigned since.
    """

    def __init__(self) -> None:
        self._blocks: list[memoryview] = []  # the allocated part of each block
        self._addresses: list[int] = []
        self._last_block = memoryview(b"")

    @contextmanager
    def collect_structs(self) -> Iterator[None]:
        """Inside the block, every struct that this thread creates is stored in the arena."""
        with _ACTIVE_ARENA.set(self):
            yield

    def allocate_bytes(self, byte_count: int) -> tuple[memoryview, int]:
        """Returns `byte_count` zero bytes, and their address."""
        if not self._blocks or len(self._blocks[-1]) + byte_count > len(self._last_block):
            self._last_block, address = _allocate_bytes(max(byte_count, _ARENA_BLOCK_BYTES))
            self._blocks.append(self._last_block[:0])
            self._addresses.append(address)
        start = len(self._blocks[-1])
        self._blocks[-1] = self._last_block[: start + byte_count]
        return self._blocks[-1][start:], self._addresses[-1] + start

    def take_snapshot(self) -> ArenaSnapshot:
        return [block.tobytes() for block in self._blocks]

    def restore_snapshot(self, snapshot: ArenaSnapshot) -> None:
        for index, contents in enumerate(snapshot):
            self._blocks[index][:] = contents

    def read_struct[S: Struct](self, struct: S, snapshot: ArenaSnapshot) -> S:
        """Returns a copy of `struct`, which is in the arena, with the values in `snapshot`."""
        for address, contents in zip(self._addresses, snapshot, strict=True):
            if 0 <= (start := struct.address - address) < len(contents):
                return struct.copy(contents[start : start + len(struct._memory)])
        raise ValueError(f"this {type(struct).__name__} is not in the arena")


_ACTIVE_ARENA: ContextVar[StructArena | None] = ContextVar("_ACTIVE_ARENA", default=None)


def _allocate_bytes(byte_count: int) -> tuple[memoryview, int]:
    memory = memoryview(bytearray(byte_count))
    return memory, ctypes.addressof(ctypes.c_char.from_buffer(memory))


def bind_element_types(root: Struct, element_types: ElementTypes) -> None:
    """Checks the arrays of `root`, and of every struct that it reaches, against `element_types`.

    The structs then check later assignments themselves, so a second call takes constant time.

    Raises:
        TypeError: An array has the wrong dtype.
    """
    if root._element_types is element_types:
        return
    pending, visited = [root], set[Struct]()
    while pending:
        struct = pending.pop()
        if struct in visited or struct._element_types is element_types:
            continue
        visited.add(struct)
        references = vars(struct)
        for name, field in _select_fields(type(struct), "struct", "embedded", "list", "array"):
            if (value := references.get(name)) is None:
                continue
            if field.kind == "list":
                pending.extend(value)
            elif field.kind != "array":
                pending.append(value)
            elif field.uses_element_types:
                struct._check_dtype(name, field, value, element_types)
    for struct in visited:
        vars(struct)["_element_types"] = element_types


def _cache_by_class[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`functools.cache`, with the signature kept: mypy rejects `type[Struct]` as a cache key."""
    return cast("Callable[P, R]", cache(function))


@_cache_by_class
def _select_fields(struct: type[Struct], *kinds: str) -> list[tuple[str, StructField]]:
    return [(name, field) for name, field in get_layout(struct).items() if field.kind in kinds]


@_cache_by_class
def _count_words(struct: type[Struct]) -> int:
    return sum(field.word_count for field in get_layout(struct).values())


@_cache_by_class
def get_layout(struct: type[Struct]) -> dict[str, StructField]:
    fields, offset = {}, 0
    for name, annotation in get_type_hints(struct, include_extras=True).items():
        if not name.startswith("_"):
            fields[name] = _create_field(offset, annotation)
            offset += fields[name].word_count
            if fields[name].kind in ("int", "bool", "float"):
                setattr(struct, name, _create_scalar_getter(fields[name]))
    return fields


def _create_scalar_getter(field: StructField) -> property:
    offset = field.offset
    if field.kind == "float":
        return property(lambda struct: struct._floats[offset])
    if field.kind == "bool":
        return property(lambda struct: struct._words[offset] != 0)
    return property(lambda struct: struct._words[offset])


def _create_field(offset: int, annotation: Any) -> StructField:
    while isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return StructField(offset, "array", arguments[1])
    if origin is list:
        return StructField(offset, "list", arguments[0])
    if origin is Callable:
        return StructField(offset, "function")
    if annotation in (int, bool, float):
        return StructField(offset, annotation.__name__)
    is_embedded = issubclass(annotation, EmbeddedStruct)
    return StructField(offset, "embedded" if is_embedded else "struct", annotation)


@cache
def _get_numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(_OPAQUE_DTYPES.get(name, name))


def get_address(array: NDArray[Any]) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # three times as fast
    except TypeError, ValueError:  # it is read-only, strided or empty
        return array.ctypes.data


def allocate_aligned(shape: tuple[int, ...], dtype_name: str) -> NDArray[Any]:
    """Returns zeros that start on a cache line. `int128` and `int256` are opaque to NumPy."""
    dtype = _get_numpy_dtype(dtype_name)
    byte_count = math.prod(map(int, shape)) * dtype.itemsize
    memory = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -get_address(memory) % CACHE_LINE_BYTES
    return np.ndarray(shape, dtype, memory, start)
