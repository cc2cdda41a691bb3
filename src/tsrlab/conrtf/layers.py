"""Small layers that the encoder and the decoder share."""

from contextlib import nullcontext
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from tsrlab.conrtf.sizes import HEADS

# Not cuDNN's, which is compiled anew for each number of denoising queries.
GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class GroupedConv(nn.Conv2d):
    """Trains in float32 on a CPU, where the bfloat16 backward pass of a grouped kernel is up to 10x slower."""

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and features.is_cpu):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


class ConvNorm(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, silu: bool = False
    ) -> None:
        super().__init__()
        conv = nn.Conv2d if groups == 1 else GroupedConv
        self.conv = conv(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.activation = nn.SiLU() if silu else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(features)))


class ExactLinear(nn.Linear):
    """Stays in float32 under autocast: bfloat16 would round a coordinate by 2 px in 1000."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())


class MLP(nn.Module):
    """Linear layers of the given widths. The layer at index `exact` reads or writes coordinates."""

    def __init__(self, *widths: int, gelu: bool = False, exact: int | None = None) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            (ExactLinear if index == exact else nn.Linear)(*pair)
            for index, pair in enumerate(pairwise(widths))
        )
        self.activation = nn.GELU() if gelu else nn.ReLU()

    def forward(self, features: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            features = layer(self.activation(features) if index else features)
        return features


def zero_head(*widths: int) -> MLP:
    """An MLP whose float32 output starts at zero, so that it first leaves its reference as it is."""
    head = MLP(*widths, exact=len(widths) - 2)
    for parameter in head.layers[-1].parameters():
        nn.init.zeros_(parameter)
    return head


def class_head(width: int, classes: int) -> nn.Linear:
    """A classifier whose every probability starts near 0.01."""
    head = ExactLinear(width, classes)
    nn.init.constant_(head.bias, -4.595)
    return head


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        for projection in (self.query, self.key, self.value, self.output):
            nn.init.xavier_uniform_(projection.weight, gain=0.5**0.5)
            nn.init.zeros_(projection.bias)

    def forward(self, tokens: Tensor, positions: Tensor, visible: Tensor | None = None) -> Tensor:
        """tokens, positions: [B, N, D]. visible: [N, N], true where the row may attend to the column."""
        placed = tokens + positions
        query, key, value = (
            projected.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for projected in (self.query(placed), self.key(placed), self.value(tokens))
        )
        if self.training and tokens.is_cpu:  # there the backward pass is twice as fast in float32
            query, key, value = query.float(), key.float(), value.float()
        kernels = sdpa_kernel(GPU_KERNELS) if tokens.is_cuda else nullcontext()
        with torch.autocast(tokens.device.type, enabled=False), kernels:
            attended = F.scaled_dot_product_attention(query, key, value, attn_mask=visible)
        return self.output(attended.transpose(1, 2).flatten(2))
