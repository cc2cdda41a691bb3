"""`predict`'s LightningModule: it recognises each region, writes its files and notes how it went."""

from functools import cached_property
from typing import Any, NamedTuple

from lightning import LightningModule
from torch import nn

from tsrlab.data_modules.documents import Item
from tsrlab.documents.outputs import Outputs
from tsrlab.documents.results import check_region, recognize_regions
from tsrlab.errors import InputError
from tsrlab.lightning_modules.base import TableModule
from tsrlab.lightning_modules.writers import from_all_ranks
from tsrlab.models import for_inference

NONE_FOUND = "No table was found on its pages. If there is one, give --data.pages and --data.box."


class Outcome(NamedTuple):
    name: str
    written: bool = False
    warnings: tuple[str, ...] = ()
    failure: str | None = None
    unassigned: int = 0


class Predictor(LightningModule):
    def __init__(self, model: TableModule, outputs: Outputs) -> None:
        super().__init__()
        self.network, self.pipeline, self.outputs = model.average, model.pipeline, outputs
        self.outcomes: list[Outcome] = []

    @cached_property
    def deployed(self) -> nn.Module:
        return for_inference(self.network)

    def predict_step(self, batch: Item, *_: Any) -> Outcome:
        self.outcomes.append(self._outcome(batch))
        return self.outcomes[-1]

    def _outcome(self, item: Item) -> Outcome:
        if item.region is None:
            return Outcome(item.origin, warnings=() if item.failure else (NONE_FOUND,), failure=item.failure)
        id = item.region.sample.id
        try:
            check_region(item.region, self.pipeline)
            (result,) = recognize_regions([item.region], self.pipeline, self.deployed, self.device)
            self.outputs.write(result)
        except InputError as error:
            return Outcome(id, failure=f"{item.origin} ({id}): {error}")
        except OSError as error:
            return Outcome(
                id, failure=f"{item.origin}: cannot write its table ({error}). Give another --out."
            )
        return Outcome(id, True, result.table.warnings, unassigned=len(result.table.unassigned))

    def on_predict_end(self) -> None:
        self.outcomes = from_all_ranks(self.trainer, self.outcomes)
        labelled = from_all_ranks(self.trainer, self.outputs.labelled)
        if self.trainer.is_global_zero:
            self.outputs.write_coco(labelled)
