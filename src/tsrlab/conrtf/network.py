"""D-FINE: backbone, hybrid encoder, query selection and decoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tsrlab.conrtf.backbone import Backbone, Freeze
from tsrlab.conrtf.boxes import logit
from tsrlab.conrtf.decoder import Decoder, Predictions
from tsrlab.conrtf.denoising import NoisyQueries
from tsrlab.conrtf.encoder import HybridEncoder
from tsrlab.conrtf.layers import class_head, zero_head
from tsrlab.conrtf.sizes import SIZES, SizeName
from tsrlab.sample import Label


class Outputs(NamedTuple):
    """In training, `predictions` starts with the encoder's proposals. Its last output is the answer."""

    predictions: Predictions
    denoised: Predictions | None


class QuerySelection(nn.Module):
    """Turns the encoder's most promising locations into the decoder's first queries and boxes."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.class_head = class_head(width, classes)
        self.box_head = zero_head(width, width, width, 4)
        nn.init.xavier_uniform_(self.project.get_parameter("0.weight"))

    def forward(self, levels: list[Tensor], count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Maps [B, D, H, W] -> queries [B, Q, D], logits [B, Q, classes], centred boxes [B, Q, 4]."""
        anchors = torch.cat([_anchors(level, 0.05 * 2**index) for index, level in enumerate(levels)])
        usable = ((anchors > 0.01) & (anchors < 0.99)).all(-1, keepdim=True)
        memory = torch.cat([level.flatten(2).transpose(1, 2) for level in levels], dim=1)
        memory = self.project(memory * usable).float()
        logits = self.class_head(memory)
        best = logits.amax(-1).topk(min(count, len(anchors))).indices
        queries = memory.take_along_dim(best[..., None], dim=1)
        anchor_logits = logit(anchors).masked_fill(~usable, torch.inf)[best]
        boxes = (self.box_head(queries) + anchor_logits).sigmoid()
        return queries, logits.take_along_dim(best[..., None], dim=1), boxes


def _anchors(level: Tensor, side: float) -> Tensor:
    """One centred square [H * W, 4] per location."""
    ys, xs = ((torch.arange(count, device=level.device) + 0.5) / count for count in level.shape[-2:])
    centres = torch.cartesian_prod(ys, xs).flip(-1)
    return torch.cat([centres, torch.full_like(centres, side)], dim=-1)


class DFine(nn.Module):
    def __init__(
        self,
        size: SizeName = "n",
        backbone: str | None = None,
        queries: int = 300,
        freeze: Freeze = "nothing",
        classes: int = len(Label),
    ) -> None:
        super().__init__()
        shape = SIZES[size]
        self.queries = queries
        self.backbone = Backbone(backbone or shape.backbone, shape.strides, freeze)
        self.encoder = HybridEncoder(self.backbone.channels, shape)
        self.selection = QuerySelection(shape.decoder_width, classes)
        self.label_embedding = nn.Embedding(classes + 1, shape.decoder_width, padding_idx=classes)
        self.decoder = Decoder(shape, classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor, noisy: NoisyQueries | None = None) -> Outputs:
        """pixels: [B, 3, H, W] in 0..255, of any size."""
        levels = self.encoder(self.backbone(pixels))
        queries, proposal_logits, proposal_boxes = self.selection(levels, self.queries)
        count = queries.shape[1]
        queries, boxes, visible = queries.detach(), proposal_boxes.detach(), None
        if noisy is not None:
            queries = torch.cat([self.label_embedding(noisy.labels), queries], dim=1)
            boxes = torch.cat([noisy.boxes, boxes], dim=1)
            visible = noisy.visibility(count)

        decoded: Predictions = self.decoder(queries, boxes, levels, visible)
        predictions = decoded.queries(slice(-count, None))
        if self.training:
            predictions = predictions._replace(
                logits=torch.cat([proposal_logits[None], predictions.logits]),
                boxes=torch.cat([proposal_boxes[None], predictions.boxes]),
            )
        return Outputs(predictions, None if noisy is None else decoded.queries(slice(-count)))
