"""The three modalities, each from `Graphs` to [B, N, width]."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tsrlab.ncgm import layout, rulings
from tsrlab.ncgm.batching import Graphs
from tsrlab.ncgm.settings import Design, Modality
from tsrlab.ncgm.tokens import SLOTS, key_of


def embedding(modality: Modality, design: Design) -> nn.Module:
    if modality == "geometry":
        return Geometry(design)
    if modality == "content":
        return Content(design)
    if design.appearance == "rulings":
        return RuledAppearance(design.width)
    from tsrlab.ncgm.appearance import ResNetAppearance  # timm and torchvision are slow to import

    return ResNetAppearance(design.width)


def _mlp(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width))


class Geometry(nn.Module):
    """A box's centre and size as parts of the image or, with relative geometry, apart from the image."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.relative = design.relative_geometry
        self.box = nn.Linear(4, design.width)
        self.layout = _mlp(layout.FEATURES, design.width) if design.layout else None

    def forward(self, graphs: Graphs) -> Tensor:
        starts, ends = graphs.boxes[..., :2], graphs.boxes[..., 2:]
        centres, sizes = (starts + ends) / 2, ends - starts
        if self.relative:
            low = starts.where(graphs.real[..., None], torch.inf).amin(1, keepdim=True)
            high = ends.where(graphs.real[..., None], -torch.inf).amax(1, keepdim=True)
            places = ((centres - low) / (high - low + 1e-3)).clamp(0, 1)
            features = torch.cat([2 * places - 1, (sizes + 0.1).log()], -1)
        else:
            features = torch.cat([centres, sizes], -1) / graphs.frame.repeat(1, 2)[:, None]
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 cannot tell rows apart
            embedded = self.box(features)
        return embedded + self.layout(graphs.layout) if self.layout else embedded


class RuledAppearance(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = _mlp(rulings.NODE_FEATURES, width)

    def forward(self, graphs: Graphs) -> Tensor:
        return self.layers(graphs.ruled_nodes)


class Content(nn.Module):
    """Fixed word2vec vectors under a convolution that is as wide as the slots, and so a linear layer."""

    keys: Tensor
    vectors: Tensor

    def __init__(self, design: Design) -> None:
        super().__init__()
        # Sorted, with the key 0 and a zero vector in the unused places, of which there is always one.
        self.register_buffer("keys", torch.zeros(design.vocabulary + 1, dtype=torch.int64))
        self.register_buffer("vectors", torch.zeros(design.vocabulary + 1, design.vector_size))
        self.convolution = nn.Linear(SLOTS * design.vector_size, design.width)

    def set_vectors(self, vectors: Mapping[str, Any]) -> None:
        names = sorted(vectors, key=key_of)
        self.keys.zero_()[-len(names) :] = torch.tensor([key_of(name) for name in names])
        self.vectors.zero_()[-len(names) :] = torch.from_numpy(np.stack([vectors[name] for name in names]))

    def look_up(self, keys: Tensor) -> Tensor:
        """[..., 3] keys of a token -> [..., vector_size], the vector of the first that is known."""
        rows = torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)
        exact, ending, kind = rows.where(self.keys[rows] == keys, 0).unbind(-1)
        return self.vectors[exact.where(exact > 0, ending.where(ending > 0, kind))]

    def forward(self, graphs: Graphs) -> Tensor:
        return self.convolution(self.look_up(graphs.keys).flatten(2))
