"""Draws a network diagram. Points in the plane are complex numbers, in inches."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch
from numpy.typing import NDArray

from neurosim.common.files import PathLike
from neurosim.network.graph import Network
from neurosim.reports.plots.figures import NEGATIVE_COLOR, POSITIVE_COLOR, ReportFigure, open_figure
from neurosim.reports.plots.network_layout import (
    DiagramEdge,
    DiagramNode,
    NetworkDiagram,
    build_diagram,
)

type Points = NDArray[np.complex128]

_COLUMN_SPACING, _ROW_SPACING, _NODE_RADIUS = 2.4, 1.35, 0.3
_EDGE_COLORS = {
    "excitatory": POSITIVE_COLOR,
    "inhibitory": NEGATIVE_COLOR,
    "veto": "black",
    "mixed": "0.35",
}
_CURVE_PARAMETER = np.linspace(0, 1, 241)
# The offsets of an arc's midpoint from the straight line, in order of preference.
_ARC_HEIGHTS = (0, 0.25, -0.25, 0.5, -0.5, 0.8, -0.8, 1.2, -1.2, 1.8, -1.8)
_SUFFICIENT_CLEARANCE = 0.2


def plot_network(network: Network, path: PathLike | None) -> ReportFigure:
    diagram = build_diagram(network)
    centers = _position_nodes(diagram)
    routes = _route_edges(diagram, centers)
    points = np.concatenate([centers, *routes])
    left, right = points.real.min() - 0.9, points.real.max() + 0.9
    bottom, top = points.imag.min() - 0.65, points.imag.max() + 0.5
    with open_figure(path, max(right - left, 4), top - bottom + 0.5) as figure:
        height = figure.get_figheight()
        axes = figure.add_axes((0, 0.5 / height, 1, 1 - 0.5 / height))
        figure.set_layout_engine("none")
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        axes.set_axis_off()
        for node, center in zip(diagram.nodes, centers, strict=True):
            _draw_node(axes, node, center, diagram.is_block_diagram)
        label_positions = _position_labels(routes)
        for edge, route, position in zip(diagram.edges, routes, label_positions, strict=True):
            _draw_edge(axes, edge, route, position)
        figure.text(0.5, 0.1 / height, diagram.caption, ha="center", size=8, c="0.35")
    return figure


def _position_nodes(diagram: NetworkDiagram) -> Points:
    columns = np.array(diagram.assign_columns())
    centers = np.zeros(len(columns), complex)
    for column in np.unique(columns):
        node_count = int((columns == column).sum())
        y = _ROW_SPACING * (node_count / 2 - np.arange(node_count)) - 0.5 * _ROW_SPACING
        centers[columns == column] = column * _COLUMN_SPACING + 1j * y
    return centers


def _route_edges(diagram: NetworkDiagram, centers: Points) -> list[Points]:
    """Gives each edge the flattest arc that avoids other nodes, self-loops and parallel edges."""
    routes: list[Points] = []
    radius = _NODE_RADIUS * (1.35 if diagram.is_block_diagram else 1.05)
    loops = [
        centers[edge.source] + 1j * radius for edge in diagram.edges if edge.source == edge.target
    ]
    for edge in diagram.edges:
        start, end = centers[edge.source], centers[edge.target]
        endpoints = {edge.source, edge.target}
        parallel_routes = [
            route
            for other, route in zip(diagram.edges, routes, strict=False)
            if {other.source, other.target} == endpoints
        ]
        if start == end:
            loop_radius = 0.2 + 0.16 * len(parallel_routes)
            loop_center = start + 1j * (radius + loop_radius / 2)
            route = loop_center - 1j * loop_radius * np.exp(-2j * np.pi * _CURVE_PARAMETER)
        else:
            other_loops = [loop for loop in loops if min(abs(loop - start), abs(loop - end)) > 0.5]
            obstacles = np.append(np.delete(centers, list(endpoints)), other_loops)
            arcs = [_compute_arc(start, end, height) for height in _ARC_HEIGHTS]
            route = max(arcs, key=lambda arc: _measure_clearance(arc, obstacles, parallel_routes))
        routes.append(route[(abs(route - start) > radius) & (abs(route - end) > radius)])
    return routes


def _compute_arc(start: complex, end: complex, height: float) -> Points:
    t, normal = _CURVE_PARAMETER, 1j * (end - start) / abs(end - start)
    return np.asarray(start + t * (end - start) + 4 * t * (1 - t) * height * normal)


def _measure_clearance(arc: Points, obstacles: Points, parallel_routes: list[Points]) -> float:
    """The result is capped, so that `max` selects the first arc with sufficient clearance."""
    distances = [abs(arc - center).min() - _NODE_RADIUS for center in obstacles]
    distances += [abs(arc[len(arc) // 2] - route).min() for route in parallel_routes]
    return float(min([_SUFFICIENT_CLEARANCE, *distances]))


def _position_labels(routes: list[Points]) -> list[complex]:
    """Selects a point near the middle of each route, away from other routes and labels."""
    positions: list[complex] = []
    for route in routes:
        candidates = route[len(route) // 5 : -len(route) // 4 : 3]
        others = np.concatenate([[np.inf], *(other[::4] for other in routes if other is not route)])
        route_distance = abs(candidates[:, None] - others).min(axis=1)
        offsets = candidates[:, None] - np.array([np.inf, *positions])
        label_distance = np.hypot(offsets.real / 2.5, offsets.imag).min(axis=1)  # labels are wide
        clearance = np.minimum(route_distance, 0.25) + 3 * np.minimum(label_distance, 0.22)
        midpoint_distance = abs(candidates - route[len(route) // 2])
        positions.append(candidates[np.argmax(clearance - 0.02 * midpoint_distance)])
    return positions


def _draw_node(axes: Axes, node: DiagramNode, center: complex, is_block: bool) -> None:
    x, y = center.real, center.imag
    style: Any = {"fc": "0.92" if node.is_input else "#fdf3d7", "ec": "0.2", "zorder": 3}
    if is_block or node.is_input:
        corner, side = (x - _NODE_RADIUS + 0.05, y - _NODE_RADIUS + 0.05), 2 * _NODE_RADIUS - 0.1
        box_style = f"round,pad={0.09 * is_block + 0.01}"
        axes.add_patch(FancyBboxPatch(corner, side, side, box_style, **style))
    else:
        axes.add_patch(Circle((x, y), _NODE_RADIUS, **style))
    axes.text(x, y, node.text, ha="center", va="center", size=8, zorder=4)
    background = {"fc": "white", "ec": "none", "pad": 0.5, "alpha": 0.8}
    name_y = y - _NODE_RADIUS - (0.1 if is_block else 0.05)
    axes.text(x, name_y, node.name, ha="center", va="top", bbox=background, zorder=4)


def _draw_edge(axes: Axes, edge: DiagramEdge, route: Points, label_position: complex) -> None:
    color = _EDGE_COLORS[edge.kind]
    axes.plot(route.real[:-2], route.imag[:-2], color=color, lw=1)
    tail, tip = ((point.real, point.imag) for point in route[[-4, -1]])
    if edge.kind == "veto":  # McCulloch and Pitts drew it as a small loop
        axes.plot(*tip, "o", color=color, mfc="white", ms=6, zorder=5)
    else:
        arrow_style: Any = {"arrowstyle": "-|>", "mutation_scale": 11, "shrinkA": 0, "shrinkB": 0}
        axes.add_patch(FancyArrowPatch(tail, tip, color=color, **arrow_style))
    background = {"fc": "white", "ec": "none", "pad": 1}
    text_style: Any = {"ha": "center", "va": "center", "size": 7.5, "zorder": 4, "bbox": background}
    axes.text(label_position.real, label_position.imag, edge.text, color=color, **text_style)
