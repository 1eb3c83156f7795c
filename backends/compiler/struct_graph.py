"""A snapshot of all the structs that a kernel can reach, and its form as LLVM constants."""

import ctypes
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiling import KernelVariant, get_loaded_variant
from .structs import Struct, StructField, get_address, get_layout

MIRROR_PREFIX = "mirror."
KERNEL_PREFIX = "kernel."
_UNKNOWN_MIRROR = f"{MIRROR_PREFIX}unknown"  # for a pointer that Python did not assign
_MAX_FROZEN_INTEGER = (
    2**32
)  # a larger one is an address or a random key, which differs between runs

type FieldName = tuple[type[Struct], str]


@dataclass(frozen=True)
class _Word:
    """One word of a struct. The other two words of an array field have no `field`."""

    name: str
    field: StructField | None
    reference: Any = None  # the Python object that the word points to


class StructGraph:
    """The structs that are reachable from `root`, as one sequence of words.

    Args:
        root: The first argument of a kernel.
        variable_fields: Scalar and array fields that are never frozen.

    Attributes:
        values: The value of each word when the graph was created.
        variable_indices: The words that are never frozen.
        kernels: The kernels that the structs point to. In LLVM, kernel i is `kernel.i`.
        symbol_addresses: The address of each memory region that the mirrors refer to.
        structure: Text that identifies all but the scalar values and the addresses.
    """

    def __init__(self, root: Struct, variable_fields: Collection[FieldName]) -> None:
        self._structs, self._struct_indices = [root], {root.address: 0}
        self._words: list[_Word] = []
        self._word_ranges: list[range] = []
        self._references: list[Any] = []  # prevent the reuse of an address that a word holds
        self.variable_indices: set[int] = set()
        for struct in self._structs:  # grows during the loop
            start = len(self._words)
            self._add_words(struct, variable_fields)
            self._word_ranges.append(range(start, len(self._words)))
        self._memories = [
            struct._memory[: len(indices) * 8]
            for struct, indices in zip(self._structs, self._word_ranges, strict=True)
        ]
        self.values = self._read_values()
        self.kernels: list[KernelVariant] = []
        self.symbol_addresses: dict[str, int] = {}
        self._pointers: dict[int, str] = {}  # LLVM's expression for the address of each region
        self._name_regions()
        self._tables: list[str] = []
        self._dispatch_tables: list[tuple[NDArray[np.int64], NDArray[np.int64]]] = []
        self._pointer_values = {
            index: self._format_pointer(word, int(self.values[index]))
            for index, word in enumerate(self._words)
            if not self.is_scalar(index) and index not in self.variable_indices
        }
        self.structure = repr(
            (
                self._word_ranges,
                sorted(self.variable_indices),
                self._pointer_values,
                self._tables,
                [self._pointers[struct.address] for struct in self._structs],
                [kernel.cache_key for kernel in self.kernels],
            )
        )

    def has_changed(self, is_frozen: NDArray[np.bool_]) -> bool:
        """Whether a word that `is_frozen` selects, or a linked operation, differs from `values`."""
        return bool(((self._read_values() != self.values) & is_frozen).any()) or any(
            ((table != original) & (original != 0)).any()
            for table, original in self._dispatch_tables
        )

    def _read_values(self) -> NDArray[np.int64]:
        return np.frombuffer(b"".join(self._memories), np.int64)

    def get_scalar_values(self) -> NDArray[np.int64]:
        """Returns `values`, with 0 for each frozen pointer."""
        values = self.values.copy()
        values[list(self._pointer_values)] = 0
        return values

    def is_scalar(self, index: int) -> bool:
        field = self._words[index].field
        return field is None or field.kind in ("int", "bool", "float")

    def format_mirrors(self, variable_indices: Collection[int]) -> str:
        """Returns LLVM definitions of the mirrors, in the layout of `MIRROR_ACCESSORS`."""
        lines = [f"@{name} = external global [0 x i8]" for name in self.symbol_addresses]
        lines += [f"@{_UNKNOWN_MIRROR} = external global [0 x i8]", *self._tables]
        for number, indices in enumerate(self._word_ranges):
            name, pairs = f"{MIRROR_PREFIX}{number}", []
            real_base = self._pointers[self._structs[number].address]
            for offset, index in enumerate(indices):
                is_variable = index in variable_indices
                base = real_base if is_variable else f"ptr @{name}.values"
                pairs.append(f"ptr getelementptr (i64, {base}, i64 {offset})")
                pairs.append(f"i64 {-1 if is_variable else index}")
            values = [self._pointer_values.get(i) or f"i64 {self.values[i]}" for i in indices]
            lines += [_format_constant(name, pairs), _format_constant(f"{name}.values", values)]
        return "\n".join(lines)

    def _add_words(self, struct: Struct, variable_fields: Collection[FieldName]) -> None:
        self._references.append(dict(vars(struct)))
        for name, field in get_layout(type(struct)).items():
            value, index = getattr(struct, name), len(self._words)
            if field.kind == "embedded":
                self._add_words(value, variable_fields)
                continue
            self._words.append(_Word(name, field, value))
            if field.kind == "array":
                self._words += [_Word(name, None)] * 2
                self.variable_indices |= {index + 1, index + 2}
            if (
                any((cls, name) in variable_fields for cls in type(struct).__mro__)
                or (field.kind == "int" and abs(value) > _MAX_FROZEN_INTEGER)
                or (field.kind == "array" and struct._words[field.offset + 1] < 0)
            ):
                self.variable_indices.add(index)
            for target in value if field.kind == "list" else [value]:
                if isinstance(target, Struct) and target.address not in self._struct_indices:
                    self._struct_indices[target.address] = len(self._structs)
                    self._structs.append(target)

    def _iter_memory_ranges(self) -> Iterator[tuple[int, int]]:
        """Yields the start and the end address of each struct and of each frozen array."""
        for struct, memory in zip(self._structs, self._memories, strict=True):
            yield struct.address, struct.address + len(memory)
        for index, word in enumerate(self._words):
            if isinstance(word.reference, np.ndarray) and index not in self.variable_indices:
                start = get_address(word.reference)
                yield start, start + int(self.values[index + 2]) * word.reference.itemsize

    def _name_regions(self) -> None:
        """LLVM assumes that two symbols do not alias, so ranges that overlap share one."""
        ranges, region_starts = list(self._iter_memory_ranges()), dict[int, int]()
        region_start = region_end = -1
        for start, end in sorted(ranges):
            if start >= region_end:
                region_start = start
            region_end, region_starts[start] = max(region_end, end), region_start
        names: dict[int, str] = {}
        for start, _ in ranges:  # in an order that does not depend on the addresses
            region_start = region_starts[start]
            name = names.setdefault(region_start, f"region.{len(names)}")
            self.symbol_addresses[name] = region_start
            self._pointers[start] = (
                f"ptr getelementptr (i8, ptr @{name}, i64 {start - region_start})"
            )

    def _format_pointer(self, word: _Word, address: int) -> str:
        assert word.field
        target = word.reference
        if not address:
            return "ptr null"
        if word.field.kind == "function":
            return self._format_kernel(address)
        if word.field.kind == "struct" and target is not None and target.address == address:
            return self._format_mirror(target)
        if word.field.kind == "list" and _read_list(address) == [item.address for item in target]:
            return self._add_table([f"i64 {len(target)}", *map(self._format_mirror, target)])
        if word.name == "dispatch_table":
            self._dispatch_tables.append((target, target.copy()))
            return self._add_table([self._format_kernel(item) for item in target.tolist()])
        if word.field.kind == "array" and target is not None and get_address(target) == address:
            return self._pointers[address]
        return f"ptr @{_UNKNOWN_MIRROR}"

    def _format_mirror(self, struct: Struct) -> str:
        return f"ptr @{MIRROR_PREFIX}{self._struct_indices[struct.address]}"

    def _format_kernel(self, address: int) -> str:
        if not address:
            return "ptr null"
        kernel = get_loaded_variant(address)
        if kernel not in self.kernels:
            self.kernels.append(kernel)
        return f"ptr @{KERNEL_PREFIX}{self.kernels.index(kernel)}"

    def _add_table(self, members: list[str]) -> str:
        name = f"{MIRROR_PREFIX}table.{len(self._tables)}"
        self._tables.append(_format_constant(name, members))
        return f"ptr @{name}"


def _format_constant(name: str, members: list[str]) -> str:
    member_types = ", ".join(member[:3] for member in members)
    return f"@{name} = internal constant {{{member_types}}} {{{', '.join(members)}}}"


def _read_list(address: int) -> list[int]:
    """Returns the struct addresses of a list field, which Python's list may no longer match."""
    length = ctypes.c_int64.from_address(address).value
    return list((ctypes.c_int64 * length).from_address(address + 8))
