"""Turns a pass per graph node into few passes, with intermediate values in registers."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

from neurosim.hardware.identifiers import make_unique_name
from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr, get_minimal_format
from neurosim.hardware.ir.program import NEURON, Pass, Program


def optimize_program(program: Program) -> None:
    _remove_dead_assignments(program)
    for passes in (program.forward, program.learning):
        passes[:] = [part for fused in _fuse_passes(passes) for part in _split_prologue(fused)]
    _move_to_registers(program)
    for layer_pass in program.passes:
        _forward_copies(layer_pass)
    _remove_dead_assignments(program)
    _assign_unique_names(program)


def _remove_dead_assignments(program: Program) -> None:
    """Removes each assignment on which no result buffer depends, and each empty pass."""
    sources: dict[Buffer, set[Buffer]] = defaultdict(set)
    for assignment in program.assignments:
        sources[assignment.result.buffer] |= {access.buffer for access in assignment.iter_reads()}
    live, frontier = set[Buffer](), {buffer for buffer in sources if buffer.is_result}
    while frontier:
        live |= frontier
        frontier = {source for buffer in frontier for source in sources[buffer]} - live
    for passes in (program.forward, program.learning):
        for layer_pass in passes:
            for items in (layer_pass.prologue, layer_pass.assignments):
                items[:] = [item for item in items if item.result.buffer in live]
        passes[:] = [layer_pass for layer_pass in passes if layer_pass.assignments]


def _fuse_passes(passes: list[Pass]) -> list[Pass]:
    """Joins adjacent passes where that changes no result. The later one gives its name."""
    fused: list[Pass] = []
    for layer_pass in passes:
        if fused and _can_fuse(fused[-1], layer_pass):
            earlier = fused.pop()
            layer_pass.prologue[:0] = earlier.prologue
            layer_pass.assignments[:0] = earlier.assignments
        fused.append(layer_pass)
    return fused


def _can_fuse(a: Pass, b: Pass) -> bool:
    """Whether, of the buffers that one pass writes and both use, each neuron uses its own part."""
    if (a.owner, a.stage, a.size) != (b.owner, b.stage, b.size):
        return False
    a_accesses, b_accesses = (
        [
            access
            for item in p.assignments
            for access in item.iter_accesses()
            if not access.is_delayed
        ]
        for p in (a, b)
    )
    written = {item.result.buffer for item in (*a.assignments, *b.assignments)}
    shared = written & {x.buffer for x in a_accesses} & {x.buffer for x in b_accesses}
    return a.size == 1 or all(
        access.index[:1] == (NEURON,)
        for access in a_accesses + b_accesses
        if access.buffer in shared
    )


def _split_prologue(layer_pass: Pass) -> list[Pass]:
    prologue, layer_pass.prologue = layer_pass.prologue, []
    if not prologue:
        return [layer_pass]
    name, comment = f"{layer_pass.owner}_reset", f"The initial values for {layer_pass.name}"
    return [Pass(layer_pass.owner, "reset", name, comment, 1, prologue), layer_pass]


def _move_to_registers(program: Program) -> None:
    """A memory becomes a register if each word is live for only one neuron of one pass."""
    uses: dict[Buffer, list[tuple[Pass, BufferAccess]]] = defaultdict(list)
    for layer_pass in program.passes:
        for assignment in layer_pass.assignments:
            for access in assignment.iter_accesses():
                uses[access.buffer].append((layer_pass, access))
    for buffer, buffer_uses in uses.items():
        first_pass = buffer_uses[0][0]
        is_temporary = buffer.kind == "memory" and buffer.codes is None and not buffer.is_result
        if is_temporary and all(
            layer_pass is first_pass and (access.index == (NEURON,) or layer_pass.size == 1)
            for layer_pass, access in buffer_uses
        ):
            buffer.kind, buffer.shape = "register", ()
            low, fraction_bits = min(buffer.low, -1), buffer.format.fraction_bits
            buffer.format = get_minimal_format(low, buffer.high, fraction_bits)


def _forward_copies(layer_pass: Pass) -> None:
    """After `b = a` for a register `a`, the pass reads `a` in place of `b`."""
    copies: dict[BufferAccess, BufferAccess] = {}

    @cache  # so that a node with two uses, such as the factor of a square, stays one node
    def replace_reads(value: Expr) -> Expr:
        if value.op == "read":
            return replace(value, detail=copies.get(value.detail, value.detail))
        return replace(value, args=tuple(map(replace_reads, value.args)))

    for item in layer_pass.assignments:
        replace_reads.cache_clear()
        item.value, item.term = replace_reads(item.value), item.term and replace_reads(item.term)
        written = item.result.buffer
        copies = {b: a for b, a in copies.items() if written not in (a.buffer, b.buffer)}
        if (
            item.value.op == "read"
            and item.value.detail.buffer.kind == "register"
            and not item.loop
        ):
            copies[item.result] = item.value.detail


def _assign_unique_names(program: Program) -> None:
    """The graph's own identifiers are unique already, and stay as they are."""
    named_buffers = set(program.operand_buffers.values())
    names = {buffer.name for buffer in named_buffers}
    other_buffers = [buffer for buffer in program.buffers if buffer not in named_buffers]
    for items in (other_buffers, program.assignments, program.passes):
        used = names if items is other_buffers else set(names)  # passes and assignments never meet
        for item in items:
            item.name = make_unique_name(item.name, used)
            used.add(item.name)
    for layer_pass in program.passes:
        results = dict.fromkeys(item.result.buffer for item in layer_pass.assignments)
        local_names: set[str] = set()
        for register in (buffer for buffer in results if buffer.kind == "register"):
            register.short_name = make_unique_name(register.short_name, local_names)
            local_names.add(register.short_name)
