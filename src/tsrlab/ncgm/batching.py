"""Graphs as padded tensors, in groups of like size."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tsrlab.ncgm.graph import Graph, text_height
from tsrlab.ncgm.layout import describe_layout
from tsrlab.ncgm.relations import with_stacked_headers

# In pairs of nodes: the padding that costs as much as a pass of its own, and the most that a pass holds.
PASS_COST = {"cpu": 12_000, "cuda": 2_000_000}
MAX_PAIRS = 4_000_000
SIZE_STEP = 8


class Graphs(NamedTuple):
    """B tables of up to N nodes. What a model does not use is None.

    real: [B, N], false on padding. keys: [B, N, SLOTS, 3]. places: [B, N, 5], outside the table on padding.
    boxes: [B, N, 4] in text heights. frame: [B, 2], the image's size in the same unit.
    runs: [B, N, 2], layout: [B, N, F] and neighbours: [B, 4, N, N], from `describe_layout`.
    pixels: [B, H, W, 3] and regions: [B, N, 4] in them.
    ruled_nodes: [B, N, F] and ruled_pairs: [B, F, N, N], from `find_rulings`.
    """

    real: Tensor
    keys: Tensor
    boxes: Tensor
    frame: Tensor
    runs: Tensor | None = None
    layout: Tensor | None = None
    neighbours: Tensor | None = None
    pixels: Tensor | None = None
    regions: Tensor | None = None
    ruled_nodes: Tensor | None = None
    ruled_pairs: Tensor | None = None
    places: Tensor | None = None


def groups(graphs: Sequence[Graph], device: torch.device) -> Iterator[list[int]]:
    """The indices of the graphs that have nodes, such that little of a group is padding."""
    sizes = [padded_size(graph) for graph in graphs]
    group: list[int] = []
    for index in sorted(np.flatnonzero(sizes).tolist(), key=sizes.__getitem__):
        pairs = (len(group) + 1) * sizes[index] ** 2
        padding = len(group) * sizes[index] ** 2 - sum(sizes[member] ** 2 for member in group)
        if group and (padding > PASS_COST.get(device.type, PASS_COST["cuda"]) or pairs > MAX_PAIRS):
            yield group
            group = []
        group.append(index)
    if group:
        yield group


def node_axes(field: str) -> tuple[int, ...]:
    """The axes of one table's field that run over its nodes."""
    return {"frame": (), "pixels": (), "neighbours": (1, 2), "ruled_pairs": (1, 2)}.get(field, (0,))


def padded_size(graph: Graph) -> int:
    """Kernels are built per shape, so there should be few shapes."""
    return -(-len(graph.boxes) // SIZE_STEP) * SIZE_STEP


def pad(graphs: Sequence[Graph], with_layout: bool, device: torch.device) -> Graphs:
    size = max(map(padded_size, graphs))
    fields = [_fields(graph, with_layout) for graph in graphs]
    tensors = {}
    for name, first in fields[0].items():
        shape = [size if axis in node_axes(name) else side for axis, side in enumerate(first.shape)]
        padded = np.zeros((len(graphs), *shape), first.dtype)
        for target, one in zip(padded, fields, strict=True):
            target[tuple(map(slice, one[name].shape))] = one[name]
        tensors[name] = torch.from_numpy(padded).to(device)
    return Graphs(**tensors)


def _fields(graph: Graph, with_layout: bool) -> dict[str, Any]:
    unit = text_height(graph.boxes)
    fields = {
        "real": np.ones(len(graph.boxes), bool),
        "keys": graph.keys,
        "boxes": graph.boxes / unit,
        "frame": np.array(graph.size, np.float32) / unit,
        "pixels": graph.pixels,
        "regions": graph.regions,
        "places": None if graph.places is None else with_stacked_headers(graph.places),
    }
    if with_layout:
        described = describe_layout(graph.boxes / unit, graph.openings)
        fields["runs"], fields["layout"], fields["neighbours"] = described
    if graph.rulings:
        fields["ruled_nodes"], fields["ruled_pairs"] = graph.rulings
    return {name: value for name, value in fields.items() if value is not None}
