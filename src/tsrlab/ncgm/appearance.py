"""The paper's appearance embedding: ResNet-18 features, pooled over each box by RoIAlign."""

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torchvision.ops import roi_align

from tsrlab.errors import InputError
from tsrlab.ncgm.batching import Graphs

BACKBONE, STRIDE, CHANNELS, BINS = "resnet18.a1_in1k", 4, 64, 2


def _first_stage(pretrained: bool) -> nn.Module:
    return timm.create_model(BACKBONE, pretrained, features_only=True, out_indices=[1], zero_init_last=False)


class ResNetAppearance(nn.Module):
    """The stem and first stage, then three convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.backbone = _first_stage(pretrained=False)
        self.convolutions = nn.Sequential(
            *(
                layer
                for _ in range(3)
                for layer in (nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1), nn.ReLU(True))
            )
        )
        self.project = nn.Linear(CHANNELS * BINS**2, width)

    def train(self, mode: bool = True) -> "ResNetAppearance":
        """Batch statistics would tie a table's features to its batch-mates, of which there may be none."""
        super().train(mode)
        self.backbone.eval()
        return self

    def load_imagenet(self) -> None:
        try:
            self.backbone.load_state_dict(_first_stage(pretrained=True).state_dict())
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Cannot get ImageNet weights for {BACKBONE}: {error}\n"
                "Check the network, or start from scratch with --model.init random."
            ) from error

    def forward(self, graphs: Graphs) -> Tensor:
        assert graphs.pixels is not None and graphs.regions is not None
        mean, std = graphs.regions.new_tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])
        features = self.convolutions(
            self.backbone(((graphs.pixels / 255 - mean) / std).permute(0, 3, 1, 2))[0]
        )
        tables = torch.arange(features.shape[0], device=features.device)[:, None, None].expand_as(
            graphs.regions
        )
        regions = torch.cat([tables[..., :1], graphs.regions], -1).flatten(0, 1)
        with torch.autocast(features.device.type, enabled=False):
            pooled = roi_align(features.float(), regions, BINS, 1 / STRIDE, sampling_ratio=2, aligned=True)
        return self.project(pooled.reshape(features.shape[0], -1, CHANNELS * BINS**2))
