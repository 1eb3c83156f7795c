"""Assigns a netlist's nodes to pipeline stages, so that the slowest stage is as fast as possible.

Delays are estimates in nanoseconds for an FPGA with 4-input LUTs and carry chains, routing
included. Only their ratios affect where a given number of registers goes.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from neurosim.common.errors import InputError
from neurosim.hardware.pipeline.netlist import Netlist, Node, count_trailing_zeros

_LUT_DELAY = 1.3
_CARRY_DELAY = 0.15  # for each bit
_DEFAULT_STAGE_DELAY = 8.0  # with a register's own delay, about 90 MHz on an iCE40 HX
_RESOLUTION = 0.05
MAX_STAGE_COUNT = 1000


@dataclass(frozen=True)
class Schedule:
    """The stage of each node, in topological order, and of each group of registers."""

    node_stages: dict[Node, int]
    group_stages: dict[str, int]
    stage_count: int  # the clock cycles from a row to its outputs


def schedule_netlist(netlist: Netlist, stage_count: int | None) -> Schedule:
    """Balances `stage_count` stages, or by default as many as a clock of about 90 MHz needs.

    Feedback must close within one stage, and an update within `netlist.update_delay` + 1.
    """
    if stage_count is not None and not 1 <= stage_count <= MAX_STAGE_COUNT:
        raise InputError(f"--stages must be from 1 to {MAX_STAGE_COUNT:,}, not {stage_count}")
    scheduler = _Scheduler(netlist)
    if stage_count == 1 and not netlist.update_delay:
        return scheduler.minimize_delay(1, math.inf)
    if stage_count is None:
        schedule = scheduler.minimize_delay(MAX_STAGE_COUNT, _DEFAULT_STAGE_DELAY)
        stage_count = 1 + max(schedule.node_stages[node] for node in netlist.output_nodes)
    return scheduler.minimize_delay(stage_count, _LUT_DELAY)


class _Scheduler:
    def __init__(self, netlist: Netlist) -> None:
        self.netlist, nodes = netlist, netlist.sort_nodes()
        fanouts = Counter(arg for node in nodes for arg in node.args)
        self.delays = {
            node: (*_estimate_delays(node, fanouts), _estimate_lead(node)) for node in nodes
        }
        self.group_inputs: dict[str, list[Node]] = defaultdict(list)
        for register in netlist.registers:
            self.group_inputs[register.group] += register.inputs

    def minimize_delay(self, stage_count: int, min_delay: float) -> Schedule:
        """Bisects the delay of a stage, from `min_delay` up."""
        low = high = min_delay
        while not (best := self._try_delay(stage_count, high)):
            low, high = high, 2 * high
        while high > low + _RESOLUTION:
            middle = (low + high) / 2
            if schedule := self._try_delay(stage_count, middle):
                best, high = schedule, middle
            else:
                low = middle
        return best

    def _try_delay(self, stage_count: int, max_delay: float) -> Schedule | None:
        """Moves registers to their inputs' stage, which converges unless a loop is too slow."""
        group_stages = dict.fromkeys(self.group_inputs, 0)
        for register in self.netlist.parameters[:1]:
            group_stages[register.group] = self.netlist.update_delay
        for _ in range(2 * len(group_stages) + 1):
            stages = self._assign_stages(group_stages, max_delay)
            if any(stages[node] >= stage_count for node in self.netlist.output_nodes):
                return None
            required_stages = {
                group: max(group_stages[group], *(stages[node] for node in inputs))
                for group, inputs in self.group_inputs.items()
            }
            if required_stages == group_stages:
                return Schedule(stages, group_stages, stage_count)
            group_stages = required_stages
        return None

    def _assign_stages(self, group_stages: dict[str, int], max_delay: float) -> dict[Node, int]:
        """Puts each node in the earliest stage in which its last bit settles by `max_delay`."""
        arrivals: dict[Node, tuple[int, float, float]] = {}  # the stage, first bit and last bit
        for node, (delay, ripple, lead) in self.delays.items():
            stage, first, last = 0, 0.0, 0.0
            if node.op in ("state", "stale_state"):
                lag = self.netlist.update_delay if node.op == "stale_state" else 0
                stage = group_stages[node.detail.group] - lag
            for arg in node.args:  # comparisons, since calls of max() would double the time
                arg_stage, arg_first, arg_last = arrivals[arg]
                if arg_stage > stage:
                    stage, first, last = arg_stage, arg_first, arg_last
                elif arg_stage == stage:
                    first = arg_first if arg_first > first else first
                    last = arg_last if arg_last > last else last
            first = last - lead if last - lead > first else first
            end = (first + ripple if first + ripple > last else last) + delay
            if end > max_delay and end > last and last:
                arrivals[node] = stage + 1, delay, delay + ripple
            else:
                arrivals[node] = stage, first + delay, end
        return {node: arrival[0] for node, arrival in arrivals.items()}


def _estimate_lead(node: Node) -> float:
    """Returns the time by which `node` can start before the last bit of its arguments arrives."""
    if node.op == "slice":
        return (node.args[0].width - int(node.detail)) * _CARRY_DELAY
    return math.inf if node.op in ("add", "subtract", "xor") else 0.0


def _estimate_delays(node: Node, fanouts: Counter[Node]) -> tuple[float, float]:
    """Returns the delay to the first bit of `node`, and from there to its last."""
    args, lut_levels, carry_bits = node.args, 0.0, 0
    match node.op:
        case "add" | "subtract":
            lut_levels, carry_bits = (
                1 + (node.op == "subtract"),
                max(node.width - max(node.detail), 0),
            )
        case "multiply":  # partial products, a tree of full adders, and one carry chain
            row_count = min(arg.width for arg in args)
            lut_levels, carry_bits = 2 + math.log(max(row_count / 2, 1), 1.5), node.width
        case "xor":
            is_absorbed = args[0].op == "add" and fanouts[args[0]] == 1
            inverts_sign = args[1].op == "constant" and args[1].low.bit_count() == 1
            lut_levels = 0 if is_absorbed or inverts_sign else 1
        case "less" if node.detail.bit_count() > 1:
            lut_levels = 1 + args[0].width * _CARRY_DELAY / _LUT_DELAY
        case "less" if node.detail:
            lut_levels = math.log(max(args[0].width - count_trailing_zeros(node.detail), 1), 4)
        case "select" if any(arg.op != "constant" for arg in args[1:]):
            ends_clamp = args[1].op == "constant" and args[2].op == "select"
            lut_levels = 0 if ends_clamp else 1.3  # the flag has a high fanout
        case "clear_lsb":
            lut_levels = 0.3
        case "lookup":
            lut_levels = max(args[0].width - 3, 1)
    return lut_levels * _LUT_DELAY, carry_bits * _CARRY_DELAY
