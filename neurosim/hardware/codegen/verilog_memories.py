"""Formats the banked memories and registers of a scheduled core, and the port to its weights."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from neurosim.backends.formats import Format
from neurosim.hardware.codegen.vector_files import format_hex
from neurosim.hardware.ir.expressions import Buffer
from neurosim.hardware.ir.lowering import get_enclosing_format
from neurosim.hardware.schedule.lanes import Banking


@dataclass
class ReadPort:
    """A register's output, or one read port of a memory."""

    suffix: str
    # Each address, with the conditions that select it.
    addresses: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    is_used: bool = False


@dataclass(eq=False)
class VerilogMemory:
    """A register or a synchronous memory, whose word holds a code for each bank, bank 0 lowest.

    Only the first port's address is also a write address.
    """

    buffer: Buffer
    banking: Banking
    is_register: bool
    ports: list[ReadPort] = field(default_factory=lambda: [ReadPort("")])
    reads_during_writes: bool = False  # one bank of a word is used while another one is written

    @property
    def address_bits(self) -> int:
        return count_address_bits(self.banking.depth)

    @property
    def bank_bits(self) -> int:
        return (self.banking.bank_count - 1).bit_length()

    @property
    def word_format(self) -> Format | None:
        """The format of a word, if it is a single code."""
        return self.buffer.format if self.banking.bank_count == 1 else None

    @property
    def word_bits(self) -> int:
        return self.banking.bank_count * self.buffer.format.width

    @property
    def is_writable(self) -> bool:
        return self.buffer.kind != "constant"

    @property
    def has_image(self) -> bool:
        """Whether a `.mem` file initializes it."""
        buffer = self.buffer
        return buffer.codes is not None and not (self.is_register or buffer.words_per_tick)

    def get_port(self, index: int) -> ReadPort:
        if index == len(self.ports):
            self.ports.append(ReadPort(str(index + 1)))
        return self.ports[index]

    def get_word_name(self, port: ReadPort) -> str:
        return self.buffer.name + ("" if self.is_register else f"_read_data{port.suffix}")

    def format_read(self, port: ReadPort, bank: str) -> str:
        """Formats the code in `bank`, which is "" for 0, of the word that `port` has read."""
        port.is_used, word = True, self.get_word_name(port)
        return f"{word}_banks[{bank or 0}]" if self.bank_bits else word

    def format_write(self, first_bank: int, values: list[str]) -> str:
        """Formats a statement that writes `values` to consecutive banks, as far as those exist."""
        name, width = self.buffer.name, self.buffer.format.width
        target = name if self.is_register else f"{name}[{name}_write_address]"
        values = values[: self.banking.bank_count - first_bank]
        if len(values) < self.banking.bank_count:
            target += f"[{(first_bank + len(values)) * width - 1}:{first_bank * width}]"
        if len(values) == 1:
            return f"{target} <= {values[0]};"
        return f"{target} <= {{\n    " + ",\n    ".join(reversed(values)) + "\n};"

    def format_image(self) -> str:
        """Formats the initial words for `$readmemh`. Banks beyond the last code hold 0."""
        codes, banking, width = self.buffer.codes, self.banking, self.buffer.format.width
        assert codes is not None
        if self.word_format:
            return format_hex(codes, self.word_format)
        unsigned = np.moveaxis(codes.reshape(banking.shape).astype(object), banking.dimension, 0)
        words = np.zeros(banking.word_shape, object)
        for bank in range(banking.bank_count):
            bank_codes = unsigned[bank :: banking.bank_count] % 2**width << bank * width
            np.moveaxis(words, banking.dimension, 0)[: len(bank_codes)] += bank_codes
        return "".join(f"{word:0{-(-self.word_bits // 4)}x}\n" for word in words.flat)

    def format_initial_word(self) -> str:
        return f"{self.word_bits}'h{self.format_image().strip()}"


@dataclass(frozen=True)
class WeightPort:
    """The port to the learned parameters. An address is a memory's index, a word and a bank."""

    memories: list[VerilogMemory]

    @property
    def buffers(self) -> list[Buffer]:
        return [memory.buffer for memory in self.memories]

    @property
    def format(self) -> Format:
        return get_enclosing_format(buffer.format for buffer in self.buffers)

    @property
    def offset_bits(self) -> int:
        return max(count_address_bits(m.banking.depth << m.bank_bits) for m in self.memories)

    @property
    def address_bits(self) -> int:
        return self.offset_bits + (len(self.memories) - 1).bit_length()

    def format_address(self, buffer: Buffer) -> str:
        """Formats the address of the code `index` of `buffer`, as a Verilog or C expression."""
        position = self.buffers.index(buffer)
        memory = self.memories[position]
        banks, stride = memory.banking.bank_count, 1 << memory.bank_bits
        row_count, columns = (1, *buffer.shape)[-2:]
        if banks == 1:
            offset = "index"
        elif len(buffer.shape) == 2 and memory.banking.dimension == 0:
            word = f"index / {columns * banks} * {columns} + index % {columns}"
            offset = f"({word}) * {stride} + index / {columns} % {banks}"
        else:
            column = f"index % {columns}" if row_count > 1 else "index"
            offset = f"{column} / {banks} * {stride} + {column} % {banks}"
            offset = column if banks == stride else offset
            if row_count > 1:
                offset = f"index / {columns} * {memory.banking.word_shape[1] * stride} + {offset}"
        return f"{position << self.offset_bits} + {offset}"

    def format_word(self, memory: VerilogMemory) -> str:
        return f"weight_address[{memory.bank_bits + memory.address_bits - 1}:{memory.bank_bits}]"

    def format_read(self, memory: VerilogMemory) -> str:
        return memory.format_read(memory.ports[0], f"weight_address[{memory.bank_bits - 1}:0]")

    def format_selection(self, memory: VerilogMemory, bank: int | None = None) -> str:
        """Formats the condition that the address is in `memory`, and in its `bank` if given."""
        fields = [(self.address_bits, self.offset_bits, self.memories.index(memory))]
        fields += [] if bank is None else [(memory.bank_bits, 0, bank)]
        conditions = (
            f"weight_address[{end - 1}:{start}] == {end - start}'d{value}"
            for end, start, value in fields
            if end > start
        )
        return " && ".join(conditions)


def count_address_bits(depth: int) -> int:
    return max((depth - 1).bit_length(), 1)
