"""D-FINE: backbone, hybrid encoder, query selection and decoder."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from tsrlab.conrtf.backbone import Backbone, Freeze
from tsrlab.conrtf.decoder import Decoder, Predictions
from tsrlab.conrtf.denoising import NoisyQueries
from tsrlab.conrtf.encoder import HybridEncoder
from tsrlab.conrtf.folding import folded
from tsrlab.conrtf.selection import QuerySelection
from tsrlab.conrtf.sizes import SIZES, SizeName
from tsrlab.sample import Label


class Outputs(NamedTuple):
    """In training, `predictions` starts with the encoder's proposals. Its last output is the answer."""

    predictions: Predictions
    denoised: Predictions | None


class DFine(nn.Module):
    def __init__(
        self,
        size: SizeName = "n",
        backbone: str | None = None,
        queries: int = 300,
        freeze: Freeze = "nothing",
        line_queries: tuple[int, int] = (0, 0),
        int8: bool = False,
    ) -> None:
        super().__init__()
        shape, classes = SIZES[size], len(Label)
        self.queries = queries
        self.backbone = Backbone(backbone or shape.backbone, shape.strides, freeze, int8)
        self.encoder = HybridEncoder(self.backbone.channels, shape)
        self.selection = QuerySelection(shape.decoder_width, classes, line_queries)
        self.label_embedding = nn.Embedding(classes + 1, shape.decoder_width, padding_idx=classes)
        self.decoder = Decoder(shape, classes)
        self.to(memory_format=torch.channels_last)

    def folded(self) -> Self:
        """A faster copy that cannot be trained. Make it on the device and under the autocast that it will run in."""
        return folded(self, self.backbone.int8)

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
