"""The deformable decoder, which refines each query's edge distributions layer by layer."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsrlab.conrtf.boxes import logit
from tsrlab.conrtf.edges import BINS, EdgeBins
from tsrlab.conrtf.layers import MLP, ExactLinear, SelfAttention, class_head, zero_head
from tsrlab.conrtf.sizes import HEADS, Size

QUALITY_BINS = 4


class Predictions(NamedTuple):
    """What a set of Q queries predicts. K counts the plain outputs, then the L decoder layers.

    logits: [K, B, Q, classes]. boxes: [K, B, Q, 4], centred. edge_logits: [L, B, Q, 4, BINS].
    reference: [B, Q, 4], the box that the edge distributions are offsets from.
    """

    logits: Tensor
    boxes: Tensor
    edge_logits: Tensor
    reference: Tensor

    def queries(self, which: slice) -> "Predictions":
        return Predictions(
            self.logits[:, :, which],
            self.boxes[:, :, which],
            self.edge_logits[:, :, which],
            self.reference[:, which],
        )


class DeformableAttention(nn.Module):
    """Each head reads a few points in and around the query's box."""

    point_scale: Tensor

    def __init__(self, width: int, points: tuple[int, ...]) -> None:
        super().__init__()
        self.points = list(points)
        self.offsets = ExactLinear(width, HEADS * sum(points) * 2)
        self.weights = ExactLinear(width, HEADS * sum(points))
        scale = torch.tensor([0.5 / count for count in points for _ in range(count)])
        self.register_buffer("point_scale", scale[:, None], persistent=False)

        # Each head starts out looking along its own direction, its points evenly spaced.
        angles = torch.arange(HEADS) * (2 * math.pi / HEADS)
        directions = F.normalize(torch.stack([angles.cos(), angles.sin()], dim=-1), p=math.inf, dim=-1)
        distances = torch.cat([torch.arange(1, count + 1) for count in points])
        self.offsets.bias = nn.Parameter((directions[:, None] * distances[:, None]).flatten())
        for parameter in (self.offsets.weight, self.weights.weight, self.weights.bias):
            nn.init.zeros_(parameter)

    def forward(self, queries: Tensor, boxes: Tensor, values: list[Tensor]) -> Tensor:
        """queries: [B, Q, D]. boxes: [B, Q, 4]. values: [B * HEADS, D / HEADS, H, W] per level."""
        batch, count, width = queries.shape
        offsets = self.offsets(queries).view(batch, count, HEADS, -1, 2) * self.point_scale
        centre, size = boxes[:, :, None, None].chunk(2, dim=-1)
        grid = torch.addcmul(2 * centre - 1, offsets, 2 * size).transpose(1, 2).flatten(0, 1)
        weights = self.weights(queries).view(batch, count, HEADS, -1).softmax(-1)
        weights = weights.transpose(1, 2).flatten(0, 1)[:, None]
        levels = zip(values, grid.split(self.points, dim=2), weights.split(self.points, dim=3), strict=True)
        read = [
            (F.grid_sample(level, points, align_corners=False) * shares).sum(-1)
            for level, points, shares in levels
        ]
        return torch.stack(read).sum(0).view(batch, width, count).transpose(1, 2)


class DecoderLayer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        width = size.decoder_width
        self.attention = SelfAttention(width)
        self.attention_norm = nn.LayerNorm(width)
        self.sampler = DeformableAttention(width, size.points)
        self.gate = nn.Linear(2 * width, 2 * width)
        self.gate_norm = nn.LayerNorm(width)
        self.ffn = MLP(width, size.decoder_ffn, width)
        self.ffn_norm = nn.LayerNorm(width)
        for parameter in self.gate.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self, queries: Tensor, positions: Tensor, boxes: Tensor, values: list[Tensor], visible: Tensor | None
    ) -> Tensor:
        """queries, positions: [B, Q, D] -> [B, Q, D]."""
        queries = self.attention_norm(queries + self.attention(queries, positions, visible))
        both = torch.cat([queries, self.sampler(queries + positions, boxes, values)], dim=-1)
        kept, read = (both * self.gate(both).sigmoid()).chunk(2, dim=-1)
        queries = self.gate_norm(kept + read)
        return self.ffn_norm(queries + self.ffn(queries))


class Decoder(nn.Module):
    def __init__(self, size: Size, classes: int) -> None:
        super().__init__()
        width, depth = size.decoder_width, range(size.decoder_layers)
        self.bins = EdgeBins(size.reg_scale)
        self.position = MLP(4, 2 * width, width, exact=0)
        self.layers = nn.ModuleList(DecoderLayer(size) for _ in depth)
        self.reference_head = zero_head(width, width, width, 4)
        self.edge_heads = nn.ModuleList(zero_head(width, width, width, 4 * BINS) for _ in depth)
        self.class_heads = nn.ModuleList(class_head(width, classes) for _ in depth)
        self.quality_heads = nn.ModuleList(zero_head(4 * (QUALITY_BINS + 1), 64, 1) for _ in depth)
        for name, parameter in self.named_parameters():
            if name.endswith("weight") and (name.startswith("position.") or ".ffn." in name):
                nn.init.xavier_uniform_(parameter)

    def forward(
        self, queries: Tensor, boxes: Tensor, levels: list[Tensor], visible: Tensor | None
    ) -> Predictions:
        """queries: [B, Q, D]. boxes: [B, Q, 4]. levels: [B, D, H, W] each. visible: [Q, Q].

        In training the outputs are the first layer's plain box, then every layer; otherwise the last layer.
        """
        values = [level.float().contiguous().unflatten(1, (HEADS, -1)).flatten(0, 1) for level in levels]
        all_logits, all_boxes, all_edges = [], [], []
        previous = edge_logits = queries.new_zeros((), dtype=torch.float32)
        for index, layer in enumerate(self.layers):
            queries = layer(queries, self.position(boxes).clamp(-10, 10), boxes, values, visible)
            if index == 0:
                plain_boxes = (self.reference_head(queries) + logit(boxes)).sigmoid()
                reference = plain_boxes.detach()
                if self.training:
                    all_logits.append(self.class_heads[0](queries))
                    all_boxes.append(plain_boxes)
            edge_logits = edge_logits + self.edge_heads[index](queries + previous).unflatten(-1, (4, BINS))
            probabilities = edge_logits.softmax(-1)
            refined = self.bins.boxes(probabilities, reference)
            if self.training or index == len(self.layers) - 1:
                all_logits.append(self.class_heads[index](queries) + self._quality(index, probabilities))
                all_boxes.append(refined)
                all_edges.append(edge_logits)
            boxes, previous = refined.detach(), queries.detach()
        return Predictions(torch.stack(all_logits), torch.stack(all_boxes), torch.stack(all_edges), reference)

    def _quality(self, index: int, probabilities: Tensor) -> Tensor:
        """Sharp edges raise a query's score: [B, Q, 4, BINS] -> [B, Q, 1]."""
        peaks = probabilities.topk(QUALITY_BINS).values
        return self.quality_heads[index](torch.cat([peaks, peaks.mean(-1, keepdim=True)], dim=-1).flatten(2))
