"""The hybrid encoder: attention on the coarsest level, then fusion down and up the pyramid."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsrlab.conrtf.layers import MLP, ConvNorm, SelfAttention
from tsrlab.conrtf.sizes import Size


def sine_positions(height: int, width: int, channels: int, device: torch.device) -> Tensor:
    """[height * width, channels], row by row."""
    quarter = channels // 4
    frequencies = 10000.0 ** (-torch.arange(quarter, device=device) / quarter)
    ys, xs = torch.meshgrid(
        torch.arange(height, device=device), torch.arange(width, device=device), indexing="ij"
    )
    y_angles, x_angles = ys.reshape(-1, 1) * frequencies, xs.reshape(-1, 1) * frequencies
    return torch.cat([y_angles.sin(), y_angles.cos(), x_angles.sin(), x_angles.cos()], dim=1)


class GlobalAttention(nn.Module):
    def __init__(self, width: int, ffn: int) -> None:
        super().__init__()
        self.attention = SelfAttention(width)
        self.attention_norm = nn.LayerNorm(width)
        self.ffn = MLP(width, ffn, width, gelu=True)
        self.ffn_norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        """[B, C, H, W] -> the same shape."""
        _, channels, height, width = features.shape
        tokens = features.flatten(2).transpose(1, 2)
        positions = sine_positions(height, width, channels, features.device)
        tokens = self.attention_norm(tokens + self.attention(tokens, positions))
        tokens = self.ffn_norm(tokens + self.ffn(tokens))
        return tokens.unflatten(1, (height, width)).permute(0, 3, 1, 2)


class RepVGGBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide = ConvNorm(width, width, 3)
        self.point = ConvNorm(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return F.silu(self.wide(features) + self.point(features))


class FusionStage(nn.Module):
    """A cross-stage partial layer and the 3 x 3 convolution after it."""

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.enter = ConvNorm(inputs, width, silu=True)
        self.bypass = ConvNorm(inputs, width, silu=True)
        self.blocks = nn.Sequential(*(RepVGGBlock(width) for _ in range(blocks)))
        self.leave = ConvNorm(width, width, 3, silu=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.leave(self.blocks(self.enter(features)) + self.bypass(features))


class Fusion(nn.Module):
    """Merges two maps [B, C, H, W] into one."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        width, inner = size.encoder_width, size.fusion_width
        self.mix = ConvNorm(2 * width, 2 * width, silu=True)
        self.first = FusionStage(width, inner, size.fusion_blocks)
        self.second = FusionStage(inner, inner, size.fusion_blocks)
        self.merge = ConvNorm(2 * width + 2 * inner, width, silu=True)

    def forward(self, resampled: Tensor, level: Tensor) -> Tensor:
        mixed = self.mix(torch.cat([resampled, level], dim=1))
        first = self.first(mixed.chunk(2, dim=1)[1].contiguous(memory_format=torch.channels_last))
        return self.merge(torch.cat([mixed, first, self.second(first)], dim=1))


class HybridEncoder(nn.Module):
    def __init__(self, channels: list[int], size: Size) -> None:
        super().__init__()
        width, steps = size.encoder_width, range(len(channels) - 1)
        self.inputs = nn.ModuleList(ConvNorm(count, width) for count in channels)
        self.context = GlobalAttention(width, size.encoder_ffn)
        self.laterals = nn.ModuleList(ConvNorm(width, width) for _ in steps)
        self.top_down = nn.ModuleList(Fusion(size) for _ in steps)
        self.downsamples = nn.ModuleList(
            nn.Sequential(ConvNorm(width, width), ConvNorm(width, width, 3, stride=2, groups=width))
            for _ in steps
        )
        self.bottom_up = nn.ModuleList(Fusion(size) for _ in steps)
        self.outputs = nn.ModuleList(
            nn.Identity() if width == size.decoder_width else ConvNorm(width, size.decoder_width)
            for _ in channels
        )

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        """Backbone maps, finest first -> maps [B, decoder width, H, W] of the same sizes."""
        levels = [project(level) for project, level in zip(self.inputs, features, strict=True)]
        levels[-1] = self.context(levels[-1])
        for step, (lateral, fuse) in enumerate(zip(self.laterals, self.top_down, strict=True)):
            coarse = len(levels) - 1 - step
            levels[coarse] = lateral(levels[coarse])
            enlarged = F.interpolate(levels[coarse], size=levels[coarse - 1].shape[-2:])
            levels[coarse - 1] = fuse(enlarged, levels[coarse - 1])
        for fine, (downsample, fuse) in enumerate(zip(self.downsamples, self.bottom_up, strict=True)):
            levels[fine + 1] = fuse(downsample(levels[fine]), levels[fine + 1])
        return [project(level) for project, level in zip(self.outputs, levels, strict=True)]
