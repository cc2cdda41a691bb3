"""What shapes the network and its inputs. `tsrlab.lightning_modules.NCGM` explains each setting."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from tsrlab.errors import InputError

Modality = Literal["geometry", "appearance", "content"]
Fusion = Literal["ccs", "late", "early"]
Context = Literal["ece", "attention"]
Appearance = Literal["resnet", "rulings"]


@dataclass(frozen=True)
class Design:
    modalities: list[Modality]
    fusion: Fusion
    context: Context
    width: int
    heads: int
    blocks: int
    pair_widths: list[int]
    vocabulary: int
    vector_size: int
    appearance: Appearance
    relative_geometry: bool
    layout: bool
    separators: bool
    phrases: bool
    likeness: bool

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**{field.name: settings[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        if not self.modalities or len(set(self.modalities)) < len(self.modalities):
            raise InputError("modalities needs one or more of geometry, appearance and content, each once.")
        sizes = (
            self.width,
            self.heads,
            self.blocks,
            self.vector_size,
            len(self.pair_widths),
            *self.pair_widths,
        )
        if min(sizes) < 1 or self.width % self.heads or self.vocabulary < 16:
            raise InputError(
                "width must be a multiple of heads, vocabulary 16 or more, and the other sizes 1 or more."
            )
        if "geometry" not in self.modalities and (self.relative_geometry or self.layout or self.separators):
            raise InputError(
                "relative_geometry, layout and separators are geometry. Turn them off, or add that modality."
            )
        if "content" not in self.modalities and self.likeness:
            raise InputError("likeness is content. Turn it off, or add that modality.")

    def sees(self, appearance: Appearance) -> bool:
        return "appearance" in self.modalities and self.appearance == appearance
