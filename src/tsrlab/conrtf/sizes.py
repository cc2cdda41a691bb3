"""D-FINE's five sizes, and ours for tables, `t`: the three levels of S, which tell thin rows apart, at N's width."""

from dataclasses import dataclass
from typing import Literal

SizeName = Literal["n", "t", "s", "m", "l", "x"]
HEADS = 8


@dataclass(frozen=True)
class Size:
    backbone: str
    strides: tuple[int, ...]
    encoder_width: int
    encoder_ffn: int
    fusion_width: int
    fusion_blocks: int
    decoder_width: int
    decoder_ffn: int
    decoder_layers: int
    points: tuple[int, ...]  # sampled per head on each level
    reg_scale: float


SIZES: dict[SizeName, Size] = {
    "n": Size("hgnetv2_b0", (16, 32), 128, 512, 21, 2, 128, 512, 3, (6, 6), 4),
    "t": Size("resnet18", (8, 16, 32), 128, 512, 48, 1, 128, 1024, 4, (3, 6, 3), 4),
    "s": Size("hgnetv2_b0", (8, 16, 32), 256, 1024, 64, 1, 256, 1024, 3, (3, 6, 3), 4),
    "m": Size("hgnetv2_b2", (8, 16, 32), 256, 1024, 128, 2, 256, 1024, 4, (3, 6, 3), 4),
    "l": Size("hgnetv2_b4", (8, 16, 32), 256, 1024, 128, 3, 256, 1024, 6, (3, 6, 3), 4),
    "x": Size("hgnetv2_b5", (8, 16, 32), 384, 2048, 192, 3, 256, 1024, 6, (3, 6, 3), 8),
}
