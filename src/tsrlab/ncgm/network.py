"""The NCGM network: embeddings, collaborative blocks and heads."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tsrlab.ncgm.batching import Graphs
from tsrlab.ncgm.blocks import CrossContext, EgoContext, norm
from tsrlab.ncgm.embeddings import embedding
from tsrlab.ncgm.pairs import (
    SEPARATORS,
    AttentionBias,
    PairFeatures,
    PairHead,
    Separators,
    by_rows,
    pair_feature_count,
    row_chunks,
)
from tsrlab.ncgm.relations import RELATIONS, Role
from tsrlab.ncgm.settings import Design

CONTRAST_WIDTH = 32
MASKED = -1e4


class Encoded(NamedTuple):
    """nodes: [B, N, streams * width]. coordinates: [B, N, SEPARATORS].

    features: [B, F, N, N], unless they were built in chunks.
    """

    nodes: Tensor
    coordinates: Tensor | None
    features: Tensor | None


class CollaborativeGraph(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        width, heads, count = design.width, design.heads, len(design.modalities)
        self.embeddings = nn.ModuleDict({name: embedding(name, design) for name in design.modalities})
        self.dropout = nn.Dropout(0)
        self.early = nn.Linear(count * width, width) if design.fusion == "early" else None
        streams = 1 if self.early else count
        blocks = range(design.blocks)
        self.ego = nn.ModuleList(EgoContext(streams, width, heads, design.context == "ece") for _ in blocks)
        crosses = design.fusion == "ccs" and streams > 1
        self.cross = nn.ModuleList(CrossContext(streams, width, heads) for _ in blocks if crosses)

        features = pair_feature_count(design)
        self.attention_bias = AttentionBias(features, design.blocks * heads) if features else None
        self.separators = Separators(streams * width) if design.separators else None
        features += SEPARATORS * design.separators
        self.pair_heads = nn.ModuleList(
            PairHead(streams * width, features, design.pair_widths) for _ in RELATIONS
        )
        # Rows and columns would pull one shared embedding in opposite ways.
        self.contrast = nn.Linear(streams * width, len(RELATIONS) * CONTRAST_WIDTH)
        self.role_head = nn.Sequential(
            nn.Linear(streams * width, width), nn.ReLU(), nn.Linear(width, len(Role))
        )

    def encode(self, graphs: Graphs) -> Encoded:
        embedded = [norm(embed(graphs).float()) for embed in self.embeddings.values()]
        contexts = torch.stack([self.early(torch.cat(embedded, -1)).float()] if self.early else embedded)
        biases, features = self._biases(graphs)
        fused = contexts = self.dropout(contexts)
        for index, (ego, bias) in enumerate(zip(self.ego, biases, strict=True)):
            contexts = ego(contexts, graphs.real, bias)
            fused = self.cross[index](fused, contexts, bias) if self.cross else contexts
        nodes = fused.permute(1, 2, 0, 3).flatten(2)
        return Encoded(nodes, self.separators(nodes, graphs) if self.separators else None, features)

    def _biases(self, graphs: Graphs) -> tuple[Iterable[Tensor], Tensor | None]:
        """[B, heads or 1, N or 1, N] for each block, and the pairs' features if they were built whole."""
        padding, heads = (~graphs.real)[:, None, None] * MASKED, self.design.heads
        if not self.attention_bias:
            return [padding] * self.design.blocks, None
        between = PairFeatures(graphs, self.design)
        bias, chunks = self.attention_bias, row_chunks(graphs.real)
        features = between(chunks[0]) if len(chunks) == 1 else None
        biases = by_rows(
            lambda rows: bias(between(rows) if features is None else features).add_(padding), chunks
        )
        return biases.split(heads, 1), features

    def sampled_logits(self, encoded: Encoded, partners: Tensor) -> Tensor:
        """partners: [3, B, N, S], other nodes for each relation and node -> the pairs' logits, alike in shape."""
        logits = []
        for head, chosen in zip(self.pair_heads, partners, strict=True):
            parts = []
            if encoded.features is not None:
                places = chosen[:, None].expand(-1, encoded.features.shape[1], -1, -1)
                parts.append(encoded.features.gather(3, places).permute(0, 2, 3, 1))
            if encoded.coordinates is not None:
                parts.append(
                    _separation(encoded.coordinates[:, :, None], gather(encoded.coordinates, chosen))
                )
            first, second = head.ends(encoded.nodes).chunk(2, -1)  # type: ignore[operator]
            logits.append(
                head(first[:, :, None], gather(second, chosen), torch.cat(parts, -1) if parts else None)
            )
        return torch.stack(logits)

    def forward(self, graphs: Graphs) -> tuple[Tensor, Tensor]:
        """Log-odds of all pairs [B, 3, N, N], averaged over both orders, and the roles' logits [B, N, 5]."""
        nodes, coordinates, whole = self.encode(graphs)
        between = PairFeatures(graphs, self.design)
        ends = [head.ends(nodes).chunk(2, -1) for head in self.pair_heads]  # type: ignore[operator]

        def relate(rows: slice) -> Tensor:
            parts = []
            if self.attention_bias:
                parts.append((between(rows) if whole is None else whole).permute(0, 2, 3, 1))
            if coordinates is not None:
                parts.append(_separation(coordinates[:, rows, None], coordinates[:, None]))
            features = torch.cat(parts, -1).to(ends[0][0].dtype) if parts else None
            logits = [
                head(first[:, rows, None], second[:, None], features)
                for head, (first, second) in zip(self.pair_heads, ends, strict=True)
            ]
            return torch.stack(logits, 1)

        pairs = by_rows(relate, row_chunks(graphs.real))
        return (pairs + pairs.mT).div_(2).float(), self.role_head(nodes).float()


def gather(nodes: Tensor, chosen: Tensor) -> Tensor:
    """nodes: [B, N, C], chosen: [B, ...] -> [B, ..., C]."""
    offsets = torch.arange(len(nodes), device=nodes.device)[:, None] * nodes.shape[1]
    return (
        nodes.flatten(0, 1)
        .index_select(0, (chosen.flatten(1) + offsets).flatten())
        .unflatten(0, chosen.shape)
    )


def _separation(one: Tensor, other: Tensor) -> Tensor:
    distance = (one - other).abs()
    return 4 * distance / (1 + distance)
