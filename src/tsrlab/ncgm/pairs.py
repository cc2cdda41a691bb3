"""What the network knows of two words as a pair, and the heads that relate them."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsrlab.ncgm import rulings
from tsrlab.ncgm.batching import Graphs
from tsrlab.ncgm.settings import Design

CHUNK_PAIRS = {"cpu": 16_384, "cuda": 2_000_000}  # on a CPU, what its cache holds
SEPARATORS = 8


def row_chunks(real: Tensor) -> list[slice]:
    """Slices of the first word of the pairs. Training keeps every activation anyway, and takes them whole."""
    if torch.is_grad_enabled() or torch.compiler.is_exporting():
        return [slice(None)]
    step = max(1, CHUNK_PAIRS.get(real.device.type, CHUNK_PAIRS["cuda"]) // real.numel())
    return [slice(start, start + step) for start in range(0, real.shape[1], step)]


def by_rows(make: Callable[[slice], Tensor], chunks: list[slice]) -> Tensor:
    """Parts [B, C, rows, N] -> [B, C, N, N]. Kept until the end, they would fragment the heap many times over."""
    first = make(chunks[0])
    if len(chunks) == 1:
        return first
    whole = first.new_empty(*first.shape[:2], first.shape[3], first.shape[3])
    whole[:, :, chunks[0]] = first
    for rows in chunks[1:]:
        whole[:, :, rows] = make(rows)
    return whole


def pair_feature_count(design: Design) -> int:
    offsets = design.relative_geometry * (8 + 5 * design.layout)
    likeness = 2 * design.likeness
    return 2 * offsets + 4 * design.layout + likeness + 2 * rulings.PAIR_FEATURES * design.sees("rulings")


class PairFeatures:
    """Offsets between two boxes in text heights, as a direction and a nearness, and what lies between."""

    def __init__(self, graphs: Graphs, design: Design) -> None:
        self.neighbours, self.ruled, self.ends = graphs.neighbours, graphs.ruled_pairs, None
        # The sum of hashes is a hash, here of the tokens and of their kinds.
        self.forms = (graphs.keys[..., ::2] // 8).sum(2).mT if design.likeness else None
        if design.relative_geometry:
            left, top, right, bottom = graphs.boxes.unbind(-1)
            x, y = (left + right) / 2, (top + bottom) / 2
            alike, sides = [y, y / 6, x / 4, x / 25, 2 * left, 2 * right], [left, right]
            if graphs.runs is not None:
                alike += [*graphs.runs.unbind(-1), graphs.runs.mean(-1)]
                sides += graphs.runs.unbind(-1)
            facing = [sides[index ^ 1] for index in range(len(sides))]
            self.ends = torch.stack(alike + sides, 1), torch.stack(alike + facing, 1)

    def __call__(self, rows: slice) -> Tensor:
        """[B, features, rows, N]."""
        parts = []
        if self.ends:
            offsets = self.ends[1][:, :, None] - self.ends[0][:, :, rows, None]
            nearness = offsets.abs().add_(1).reciprocal_()
            parts += [offsets.mul_(nearness), nearness]
        if self.neighbours is not None:
            parts.append(self.neighbours[:, :, rows].float())
        if self.forms is not None:
            parts.append((self.forms[:, :, rows, None] == self.forms[:, :, None]).float())
        if self.ruled is not None:
            parts.append(torch.cat([self.ruled[:, :, rows], self.ruled.mT[:, :, rows]], 1) / 255)
        return torch.cat(parts, 1)


class AttentionBias(nn.Module):
    """One bias per head from the pair's features."""

    def __init__(self, features: int, heads: int, hidden: int = 32) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(features, hidden), nn.Linear(hidden, heads, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        """[B, features, rows, N] -> [B, heads, rows, N]."""
        batch = features.shape[0], -1, -1
        hidden = torch.baddbmm(
            self.hidden.bias[:, None], self.hidden.weight.expand(batch), features.flatten(2)
        )
        # The gain lets attention become local within a few hundred steps.
        return torch.bmm(8 * self.output.weight.expand(batch), hidden.relu_()).unflatten(
            2, features.shape[2:]
        )


class Separators(nn.Module):
    """Learned coordinates that step up at the words which start or end a row or a column.

    Two words then differ in them by the separators between them, however many lines of text lie there.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.steps = nn.Linear(width, SEPARATORS)
        nn.init.constant_(self.steps.bias, -3)

    def forward(self, nodes: Tensor, graphs: Graphs) -> Tensor:
        """[B, N, width] -> [B, N, SEPARATORS]."""
        steps = F.softplus(self.steps(nodes).float()) * graphs.real[..., None]
        centres = (graphs.boxes[..., :2] + graphs.boxes[..., 2:]) / 2
        with torch.autocast(nodes.device.type, enabled=False):
            passed = (
                (graphs.boxes[:, None, :, side] < centres[:, :, None, side % 2]).float() for side in range(4)
            )
            return torch.cat([mask @ part for mask, part in zip(passed, steps.chunk(4, -1), strict=True)], -1)


class PairHead(nn.Module):
    """An MLP on e_i || e_j || the pair's features. Its first layer is a sum, so each part is projected once.

    One logit stands for the two of a softmax, as their difference.
    """

    def __init__(self, width: int, features: int, hidden: list[int]) -> None:
        super().__init__()
        self.ends = nn.Linear(width, 2 * hidden[0])
        self.between = nn.Linear(features, hidden[0], bias=False) if features else None
        layers = (nn.Linear(*sizes) for sizes in pairwise([*hidden, 1]))
        self.rest = nn.Sequential(*(part for layer in layers for part in (nn.ReLU(True), layer)))

    def forward(self, first: Tensor, second: Tensor, features: Tensor | None) -> Tensor:
        """The halves of `ends` [..., hidden] and features [..., F], broadcast to pairs -> logits [...]."""
        hidden = self.between(features).add_(first).add_(second) if self.between else first + second
        return self.rest(hidden)[..., 0]
