"""What every model shares: the optimiser's schedule, averaged weights, scoring and the checkpoint header."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import Metric

from tsrlab import weights
from tsrlab.data_modules.tables import Batch
from tsrlab.errors import InputError
from tsrlab.grid import table_from_objects
from tsrlab.lightning_modules.schedule import rate_factor, update_average
from tsrlab.lightning_modules.soap import Soap
from tsrlab.metrics.modules import BoxAP, TableScores
from tsrlab.metrics.protocols import MAX_SCORED_SLOTS, PROTOCOLS, ProtocolName
from tsrlab.metrics.scores import TableScore, score_table, zero_score
from tsrlab.models import build, for_inference
from tsrlab.recognition import Recognition
from tsrlab.sample import Sample
from tsrlab.table import Table


class Evaluated(NamedTuple):
    sample: Sample
    pred: Table
    target: Table
    score: TableScore


class NonFiniteLossError(FloatingPointError):
    pass


class TableModule(LightningModule):
    """Trains `network`, and evaluates `average`, its moving average.

    Subclasses take the settings `optimizer`, `lr`, `weight_decay`, `warmup_steps`, `cooldown` and `ema_decay`.
    """

    name: ClassVar[str]
    fixed_settings: ClassVar[tuple[str, ...]]  # those that stored weights depend on
    start_settings: ClassVar[tuple[str, ...]]  # those that only a new run can choose
    pipeline: Any

    def __init__(self) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)  # the subclass's arguments
        self._check_schedule()
        self.network, self.pipeline = build(self.name, self.hparams)
        self.average = deepcopy(self.network).requires_grad_(False)
        self.has_weights = False
        self.seen = torch.zeros(0, dtype=torch.int64)  # not a buffer: it grows, and stays on the CPU
        self.table_scores, self.box_ap = TableScores(), BoxAP()
        self.summary: dict[str, float] = {}

    def _check_schedule(self) -> None:
        if min(self.hparams[name] for name in ("lr", "weight_decay", "warmup_steps")) < 0:
            raise InputError("lr, weight_decay and warmup_steps must be 0 or more.")
        if not all(0 <= self.hparams[name] <= 1 for name in ("cooldown", "ema_decay")):
            raise InputError("cooldown and ema_decay must lie between 0 and 1.")

    def load_initial_weights(self) -> None:
        raise NotImplementedError

    def batch_finisher(self) -> Callable[[Any, int], Any] | None:
        """What the loader's workers apply to the pipeline's inputs and a seed, to make those of `losses`."""
        return None

    def losses(self, inputs: Any) -> dict[str, Tensor]:
        """The weighted terms of the loss."""
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The optimiser's groups, with their full rates. Always the same groups, whatever the rates."""
        raise NotImplementedError

    def score_outputs(self, batch: Batch, recognitions: list[Recognition]) -> None:
        """Update the metrics that only this model has. Every `Metric` attribute is logged."""

    def initialize(self, state: dict[str, Tensor] | None = None) -> None:
        """Start from `state`, or from the weights that the settings name."""
        if state is None:
            self.load_initial_weights()
        else:
            if strays := state.keys() ^ self.network.state_dict().keys():
                raise InputError(
                    f"The stored weights and the --model settings differ in {min(strays)}. "
                    "Drop the setting that adds or removes it, or start a new run."
                )
            self.network.load_state_dict(state)
        self.average.load_state_dict(self.network.state_dict())
        self.has_weights = True

    def use_protocol(self, protocol: ProtocolName) -> None:
        """Build and score tables by this protocol's rules."""
        self.table_scores = TableScores(protocol)
        self.pipeline = replace(self.pipeline, rules=PROTOCOLS[protocol].grid)

    def setup(self, stage: str) -> None:
        if (
            stage == "fit"
            and self.trainer.world_size > 1
            and self.trainer.strategy.root_device.type == "cuda"
        ):
            from timm.layers import convert_sync_batchnorm  # slow to import

            # timm's conversion keeps the activations that its norm layers may hold; torch's drops them.
            self.network = convert_sync_batchnorm(self.network)

    def on_fit_start(self) -> None:
        if not self.has_weights:
            self.initialize()
        fitted = self.trainer.datamodule.fitted_marks()  # type: ignore[attr-defined]
        self.seen = torch.cat([self.seen, torch.from_numpy(fitted)]).unique()
        self.train()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        if self.hparams["optimizer"] == "soap":
            return Soap(self.parameter_groups())
        # Fused AdamW unscales float16 gradients itself, which would come after their clipping.
        return torch.optim.AdamW(self.parameter_groups(), fused=self.trainer.precision != "16-mixed")

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Lightning's own clipping refuses fused optimisers under mixed precision."""
        if gradient_clip_val:
            by_value = gradient_clip_algorithm == "value"
            clip = nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_
            clip(
                [p for group in optimizer.param_groups for p in group["params"]],
                gradient_clip_val,
                foreach=True,
            )

    def on_train_start(self) -> None:
        steps = self.trainer.estimated_stepping_batches
        self.total_steps = math.inf if steps < 0 else steps
        # From the settings, not the checkpoint, so that a rate given on resuming takes effect.
        groups = self.trainer.optimizers[0].param_groups
        for group, wanted in zip(groups, self.parameter_groups(), strict=True):
            group.update(full_lr=wanted["lr"], weight_decay=wanted["weight_decay"])

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        torch.manual_seed(batch.seed)  # a resumed run draws the same noise
        terms = self.losses(batch.inputs)
        loss = torch.stack(list(terms.values())).sum()
        if not loss.isfinite():
            broken = ", ".join(name for name, term in terms.items() if not term.isfinite())
            raise NonFiniteLossError(
                f"The loss ({broken}) is not finite at step {self.global_step}, on these tables: "
                f"{', '.join(batch.ids)}. Check their labels, or resume with a lower --model.lr "
                "or --trainer.precision 32."
            )
        self.log("train/loss", loss, prog_bar=True)
        self.log_dict({f"train/{name}": term for name, term in terms.items()})
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        factor = rate_factor(
            self.global_step, self.total_steps, self.hparams["warmup_steps"], self.hparams["cooldown"]
        )
        for group in optimizer.param_groups:
            group["lr"] = group["full_lr"] * factor
        self.log("train/lr", self.hparams["lr"] * factor)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        step = self.global_step + 1  # Lightning counts the step after this hook
        update_average(self.average, self.network, step, self.hparams["ema_decay"])
        if step >= self.total_steps:
            self.trainer.should_stop = True  # Lightning then validates, wherever its interval stands

    def validation_step(self, batch: Batch, batch_idx: int) -> list[Evaluated]:  # type: ignore[override]
        """No collective runs here, so ranks may have different numbers of batches."""
        recognitions = self.predict_step(batch, batch_idx)
        results = [
            _evaluate(sample, recognition.table, self.table_scores.protocol)
            for sample, recognition in zip(batch.samples, recognitions, strict=True)
        ]
        self.table_scores.add(result.score for result in results)
        self.box_ap.update(
            [recognition.objects for recognition in recognitions],
            [sample.objects for sample in batch.samples],
            [result.score.complex for result in results],
        )
        self.score_outputs(batch, recognitions)
        return results

    def test_step(self, batch: Batch, batch_idx: int) -> list[Evaluated]:  # type: ignore[override]
        return self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int) -> list[Recognition]:
        return self.pipeline.recognize(self.deployed, batch.inputs, batch.samples) if batch.samples else []

    @cached_property
    def deployed(self) -> nn.Module:
        """`average` as it runs. It is no submodule, so it stays out of checkpoints."""
        return for_inference(self.average)

    def on_predict_start(self) -> None:
        vars(self).pop("deployed", None)

    on_validation_start = on_test_start = on_predict_start

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")
        self.summary["tables_seen_in_training"] = self.trainer.datamodule.left_out  # type: ignore[attr-defined]

    def _log_scores(self, stage: str) -> None:
        values: dict[str, Tensor] = {}
        for metric in self.children():
            if isinstance(metric, Metric):
                values |= metric.compute()
                metric.reset()
        self.summary = {name: int(v) if name.startswith("tables") else float(v) for name, v in values.items()}
        for name, value in self.summary.items():
            self.log(
                f"{stage}/{name}", float(value), prog_bar=name == "grits_con", sync_dist=True, reduce_fx="max"
            )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        settings = {name: value for name, value in self.hparams.items() if not name.startswith("_")}
        header = checkpoint.setdefault(weights.KEY, {})
        header.update(version=weights.VERSION, model=self.name, settings=settings, seen=self.seen)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.has_weights = True
        self.seen = checkpoint[weights.KEY].get("seen", self.seen).cpu()


def _evaluate(sample: Sample, pred: Table, protocol: ProtocolName) -> Evaluated:
    try:
        target = table_from_objects(sample.objects, sample.words, rules=PROTOCOLS[protocol].grid)
        # An untrained detector can make a grid of any size.
        too_large = pred.owners.size > MAX_SCORED_SLOTS
        score = zero_score(target) if too_large else score_table(pred, target, protocol)
    except InputError as error:
        raise InputError(f"{sample.id}: {error}") from error
    return Evaluated(sample, pred, target, score)
