"""The baseline's LightningModule, which only validates, tests and predicts."""

import logging

from torch import Tensor

from tsrlab.lightning_modules.base import TableModule
from tsrlab.weights import BASELINE, BASELINE_MARGIN

log = logging.getLogger(__name__)


class TATR(TableModule):
    """Table Transformer v1.1-all, as published.

    Args:
        margin: It sees a crop with this many pixels around the true table. Null shows it the whole image.
    """

    name = BASELINE
    fixed_settings = start_settings = ()

    def __init__(self, margin: int | None = BASELINE_MARGIN) -> None:
        super().__init__()

    def _check_schedule(self) -> None:
        """It has none."""

    def setup(self, stage: str) -> None:
        if (margin := self.hparams["margin"]) is not None:
            log.info("%s sees each table cut out with %d px around its true box.", self.name, margin)

    def initialize(self, state: dict[str, Tensor] | None = None) -> None:
        """Its network is built with its weights."""
        self.has_weights = True
