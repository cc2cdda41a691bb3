"""A timm backbone with its pixel scaling and its frozen parts."""

from functools import cached_property
from typing import Any, Literal, Self

import timm
import torch
import torch.nn.functional as F
from timm.models.hgnet import LearnableAffineBlock, StemV2
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from tsrlab.conrtf.folding import folded
from tsrlab.conrtf.layers import GroupedConv
from tsrlab.errors import InputError

Freeze = Literal["nothing", "stem", "backbone"]


class Backbone(nn.Module):
    """`freeze="stem"` fixes the first block and every batch norm, as D-FINE does for L and X."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, strides: tuple[int, ...], freeze: Freeze, int8: bool = False) -> None:
        super().__init__()
        if not timm.is_model(name) or ":" in name:
            raise InputError(f"Backbone {name!r} is not a timm model. Choose one from timm.list_models().")
        # timm's feature levels halve in size, and the last has stride 32.
        body: Any = timm.create_model(name, features_only=True, out_indices=range(-len(strides), 0))
        if tuple(body.feature_info.reduction()) != strides:
            raise InputError(f"Backbone {name!r} does not end in strides {strides}. Choose one that does.")
        self.body, self.name = body, name
        self.channels: list[int] = body.feature_info.channels()
        self.freeze, self.int8 = freeze, int8
        # Saved with the weights, which are only right for the scaling that they were trained on.
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("std", torch.ones(3))

        for module in self.body.modules():
            if isinstance(module, StemV2):
                module.__class__ = _DFineStem
            elif isinstance(module, LearnableAffineBlock):
                module.__class__ = _SameTypeAffine
            elif type(module) is nn.Conv2d and module.groups > 1:
                module.__class__ = GroupedConv
        if freeze != "nothing":
            frozen = self.body if freeze == "backbone" else next(self.body.children())
            for module in (frozen, *self._norms()):
                module.requires_grad_(False)

    def _norms(self) -> list[nn.Module]:
        return [module for module in self.body.modules() if isinstance(module, _BatchNorm)]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        vars(self).pop("frozen_body", None)  # other weights may have been loaded
        if self.freeze != "nothing":
            for norm in self._norms():
                norm.eval()
        return self

    @cached_property
    def frozen_body(self) -> nn.Module:
        """It is no submodule, so it stays out of checkpoints."""
        return folded(self.body, int8=True)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Pixels [B, 3, H, W] in 0..255 -> one map [B, C, H / stride, W / stride] per level."""
        scale = 1 / (255 * self.std)
        shift = -self.mean / self.std
        scaled = torch.addcmul(shift[:, None, None], pixels.float(), scale[:, None, None])
        scaled = scaled.contiguous(memory_format=torch.channels_last)
        if self.training and self.int8 and self.freeze == "backbone" and scaled.is_cpu:
            # One image's maps fit the processor's cache.
            return [torch.cat(level) for level in zip(*map(self.frozen_body, scaled.split(1)), strict=True)]
        return self.body(scaled)


class _DFineStem(StemV2):
    """Pools over zero padding, as the published D-FINE weights expect; timm pads with minus infinity."""

    def forward(self, pixels: Tensor) -> Tensor:
        padded = F.pad(self.stem1(pixels), (0, 1, 0, 1))
        convolved = self.stem2b(F.pad(self.stem2a(padded), (0, 1, 0, 1)))
        return self.stem4(self.stem3(torch.cat([self.pool(padded), convolved], dim=1)))


class _SameTypeAffine(LearnableAffineBlock):
    """timm's float32 scale and bias would turn every bfloat16 feature map into float32."""

    def forward(self, features: Tensor) -> Tensor:
        return (features * self.scale[0]).add_(self.bias[0])
