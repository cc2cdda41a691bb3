"""ConRTF's LightningModule."""

import logging
from typing import Any, Literal

import numpy as np
from torch import Tensor

from tsrlab.conrtf.backbone import Freeze
from tsrlab.conrtf.denoising import noisy_queries
from tsrlab.conrtf.efl import edge_weights, ratio_from_aspects
from tsrlab.conrtf.loss import Criterion
from tsrlab.conrtf.network import DFine
from tsrlab.conrtf.pipeline import Inputs, Pipeline
from tsrlab.conrtf.pretrained import initialize
from tsrlab.conrtf.sizes import SIZES, SizeName
from tsrlab.data_modules.tables import Batch
from tsrlab.errors import InputError
from tsrlab.lightning_modules.base import TableModule
from tsrlab.lightning_modules.soap import OptimizerName
from tsrlab.metrics.modules import EdgeErrors
from tsrlab.recognition import Recognition
from tsrlab.sample import Label

log = logging.getLogger(__name__)
ASPECT_TABLES = 1000


class ConRTF(TableModule):
    """D-FINE with the edge-weighted localisation loss.

    Args:
        size: The encoder's and decoder's size.
        backbone: A timm model. Null is the HGNetV2 of that size.
        init: "imagenet", "random", or a D-FINE or Table Transformer as a hub name or a folder.
        freeze: What stays fixed. "stem" includes the backbone's batch norms.
        image_size: The height and width that images are stretched to.
        queries: Proposals from the best locations. With line_queries, the most objects per table.
        line_queries: Further proposals shaped as rows and as columns. [0, 0] is the paper's network.
        denoising: Noisy copies of true boxes per table in training, besides as many far ones.
        efl_ratio: A defining edge's weight over an extent edge's. 1 is plain D-FINE; "aspect" derives it
            from the training boxes. The paper's value is unknown to us, and the default is ours.
        threshold: The score from which a box is used.
        optimizer: SOAP costs more per step, and needs far fewer steps.
        lr: The optimiser's full rate.
        backbone_lr: The backbone's rate, as a part of lr.
        weight_decay: On weight matrices and kernels only.
        warmup_steps: At most a tenth of the run.
        cooldown: The last part of the run, over which the rate falls to zero.
        ema_decay: The most that the weight average keeps per step. 0 evaluates the raw weights.
        int8: On an x86 CPU, run the blocks of a ResNet-18 or 34 in 8-bit integers; in training only if frozen.
    """

    name = "conrtf"
    fixed_settings = ("size", "backbone")
    start_settings = ("init", "freeze", "optimizer")
    network: DFine
    pipeline: Pipeline

    def __init__(
        self,
        size: SizeName = "n",
        backbone: str | None = None,
        init: str = "imagenet",
        freeze: Freeze = "nothing",
        image_size: tuple[int, int] = (640, 640),
        queries: int = 300,
        line_queries: tuple[int, int] = (0, 0),
        denoising: int = 100,
        efl_ratio: float | Literal["aspect"] = 3.0,
        threshold: float = 0.5,
        optimizer: OptimizerName = "adamw",
        lr: float = 2.5e-4,
        backbone_lr: float = 0.1,
        weight_decay: float = 1e-4,
        warmup_steps: int = 500,
        cooldown: float = 0.0,
        ema_decay: float = 0.9999,
        int8: bool = False,
    ) -> None:
        if queries < 1 or min(denoising, backbone_lr) < 0:
            raise InputError("queries must be 1 or more, and denoising and backbone_lr 0 or more.")
        if any(line_queries) and min(line_queries) < 1:
            raise InputError("line_queries needs both rows and columns, such as [48, 24], or is [0, 0].")
        super().__init__()
        self.criterion = Criterion(SIZES[size].reg_scale, 1 if efl_ratio == "aspect" else efl_ratio)
        self.edge_errors = EdgeErrors(threshold)
        if not denoising:
            self.network.label_embedding.requires_grad_(False)  # DDP refuses unused parameters

    def load_initial_weights(self) -> None:
        initialize(self.network, self.hparams["init"])

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.hparams["efl_ratio"] == "aspect":
            tables = self.trainer.datamodule.split("train")  # type: ignore[attr-defined]
            chosen = np.random.default_rng(0).choice(len(tables), min(len(tables), ASPECT_TABLES), False)
            ratio = ratio_from_aspects(tables[index].objects for index in chosen.tolist())
            self.criterion.edge_weights.copy_(edge_weights(ratio))
            log.info("EFL ratio from the boxes of %d training tables: %.2f", len(chosen), ratio)
            for logger in self.loggers:
                logger.log_metrics({"train/efl_ratio": ratio}, self.global_step)

    def losses(self, inputs: Inputs) -> dict[str, Tensor]:
        budget = self.hparams["denoising"]
        noisy = noisy_queries(inputs.targets, len(Label), budget) if budget else None
        return self.criterion(self.network(inputs.pixels, noisy), inputs.targets, noisy)

    def score_outputs(self, batch: Batch, recognitions: list[Recognition]) -> None:
        self.edge_errors.update(
            [recognition.objects for recognition in recognitions],
            [sample.objects for sample in batch.samples],
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad or name.startswith("label_embedding"):
                groups.setdefault((name.startswith("backbone."), parameter.ndim > 1), []).append(parameter)
        lr, backbone_lr, weight_decay = (self.hparams[name] for name in ("lr", "backbone_lr", "weight_decay"))
        return [
            {
                "params": group,
                "lr": lr * backbone_lr if in_backbone else lr,
                "weight_decay": weight_decay * decays,
            }
            for (in_backbone, decays), group in groups.items()
        ]
