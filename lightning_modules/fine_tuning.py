"""What a fine-tune has gained."""

import logging
from typing import Any

from lightning import Callback, LightningModule, Trainer

from tsrlab.metrics.report import print_side_by_side

log = logging.getLogger(__name__)


class BeforeAndAfter(Callback):
    """Prints the validation scores of the first weights, and at the end those of `best.ckpt` beside them.

    The first come from Lightning's sanity check, which must cover all batches. It saves and logs nothing.
    """

    def __init__(self) -> None:
        self.before: dict[str, float] = {}
        self.after: dict[str, float] = {}

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = pl_module.summary
        if trainer.sanity_checking:
            self.before = scores
            log.info("Validation GriTS-Con before fine-tuning: %.4f", scores["grits_con"])
        elif not self.after or scores["grits_con"] >= self.after["grits_con"]:
            self.after = scores

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.before and self.after and trainer.is_global_zero:
            print_side_by_side("Validation", {"Before": self.before, "After": self.after})
            if self.after["grits_con"] < self.before["grits_con"]:
                log.warning("Fine-tuning lowered the score. Keep the first weights, or lower --model.lr.")
