"""ResNet's convolutions in 8-bit integers, which an x86 processor multiplies about twice as fast."""

import platform
from functools import cached_property
from typing import Any

import torch
from timm.models.resnet import BasicBlock
from torch import Tensor, nn

WEIGHT_LEVELS = 127
INPUT_LEVELS = 127  # not 255: AVX2 adds two products in 16 bits


def has_fast_int8(device: torch.device) -> bool:
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and on_x86 and torch.backends.mkldnn.is_available()


def quantize_blocks(folded: nn.Module) -> None:
    """In these blocks, both convolutions read the output of a ReLU."""
    for block in [module for module in folded.modules() if type(module) is BasicBlock]:
        if isinstance(block.act1, nn.ReLU):
            for name in ("conv1", "conv2"):
                setattr(block, name, Int8Conv(getattr(block, name)))


class Int8Conv(nn.Module):
    """Each image is scaled by its own peak, so nothing is calibrated and batch-mates have no effect."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        assert conv.bias is not None
        weight, self.bias = conv.weight.detach().float(), conv.bias.detach().float()
        self.scales = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / WEIGHT_LEVELS
        self.levels = (weight / self.scales[:, None, None, None]).round().to(torch.int8)
        self.zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self.geometry = conv.stride, conv.padding, conv.dilation, conv.groups

    @cached_property
    def packed(self) -> Tensor:
        return torch.ops.onednn.qconv_prepack(self.levels, self.scales, 1.0, 0, *self.geometry, None)

    def __getstate__(self) -> dict[str, Any]:
        """oneDNN's tensors cannot be copied or pickled."""
        return {name: value for name, value in super().__getstate__().items() if name != "packed"}

    def forward(self, features: Tensor) -> Tensor:
        """[B, C, H, W], none of it negative -> [B, C', H', W'] in float32."""
        if len(features) > 1:
            return torch.cat([self(image) for image in features.split(1)])
        scale = max(float(features.permute(0, 2, 3, 1).amax()), 1e-12) / INPUT_LEVELS
        levels = torch.add(torch.tensor(0.5), features.float(), alpha=1 / scale).to(torch.uint8)
        weights = self.packed, self.scales, self.zero_points, self.bias
        return torch.ops.onednn.qconv_pointwise(
            levels, scale, 0, *weights, *self.geometry, 1.0, 0, torch.float32, "none", [], ""
        )
