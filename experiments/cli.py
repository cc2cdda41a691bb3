"""`fit`, `validate`, `test` and `predict`, on LightningCLI."""

import logging
import sys
from typing import Any

import yaml
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger

from tsrlab.data_modules.documents import DocumentDataModule
from tsrlab.data_modules.tables import TableDataModule
from tsrlab.documents.outputs import Outputs
from tsrlab.errors import InputError
from tsrlab.experiments import predict
from tsrlab.experiments.arguments import Expanded, absolute_sources, expand, read_weights
from tsrlab.experiments.contradictions import refuse_contradictions
from tsrlab.experiments.loggers import CsvLog, RunWandbLogger
from tsrlab.experiments.run_config import SaveRunConfig
from tsrlab.experiments.run_folder import choose_folder
from tsrlab.experiments.trainer_setup import (
    TRAINER_DEFAULTS,
    open_choices,
    silence_advice,
    validate_by_optimiser_steps,
)
from tsrlab.hardware import reuse_freed_memory
from tsrlab.lightning_modules.base import TableModule
from tsrlab.lightning_modules.checkpoints import RunCheckpoints
from tsrlab.lightning_modules.fine_tuning import BeforeAndAfter
from tsrlab.lightning_modules.pictures import Pictures
from tsrlab.lightning_modules.predictor import Predictor
from tsrlab.lightning_modules.tatr import TATR
from tsrlab.lightning_modules.throughput import Throughput
from tsrlab.lightning_modules.writers import ScoreWriter
from tsrlab.metrics.protocols import ProtocolName
from tsrlab.metrics.report import print_scores, print_side_by_side

log = logging.getLogger(__name__)


class TableCLI(LightningCLI):
    model: TableModule
    datamodule: TableDataModule

    def __init__(self, expanded: Expanded) -> None:
        self.stored, self.label, self.subfolder = expanded.stored, expanded.label, expanded.subfolder
        self.command, self.exit_status = expanded.args[0], 0
        super().__init__(
            TableModule,
            DocumentDataModule if self.command == "predict" else TableDataModule,
            save_config_callback=SaveRunConfig,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_kwargs={"prog": "tsrlab"},
            subclass_mode_model=True,
            args=expanded.args,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def _prepare_subcommand_parser(
        self, klass: type, subcommand: str, **kwargs: Any
    ) -> LightningArgumentParser:
        parser = self.init_parser(**kwargs)
        if subcommand != self.command:  # its flags are slow to derive
            return parser
        self._add_arguments(parser)
        fits = subcommand == "fit"
        parser.add_argument("--out", type=str | None, help="The folder to write to. Null makes one in runs/.")
        parser.add_argument(
            "--ckpt_path",
            type=str | None,
            help="The checkpoint to resume." if fits else "The checkpoint to run.",
        )
        parser.add_argument(
            "--weights",
            type=str | None,
            help="A shipped model's name, tatr, weights or a checkpoint. Repeat it to score several.",
        )
        # Every subcommand knows these two, so that each accepts a run's config.yaml.
        parser.add_argument("--save_every", type=int, default=500, help="Steps between saves of last.ckpt.")
        parser.add_argument("--pictures", type=int, default=8, help="Sample and worst tables to draw.")
        if subcommand in ("validate", "test"):
            parser.add_argument("--protocol", type=ProtocolName, default="default", help="How to score.")
        if subcommand == "predict":
            predict.add_arguments(parser)
        self._subcommand_method_arguments[subcommand] = []
        return parser

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        # sys.argv stays as typed, since DDP starts the other ranks from it.
        self.config = parser.parse_args(args)

    def _parse_ckpt_path(self) -> None:
        """Lightning would let the checkpoint beat the flags. `expand` has put it ahead of them."""

    @property
    def options(self) -> Any:
        return self.config[self.config["subcommand"]]

    def plain_config(self) -> dict[str, Any]:
        return yaml.safe_load(self._parser(self.subcommand).dump(self.options, skip_none=False))

    def before_instantiate_classes(self) -> None:
        options = self.options
        if options.data.source:
            options.data.source = absolute_sources(options.data.source)
        if options.trainer.accumulate_grad_batches != 1:
            raise InputError(
                "Accumulation follows from --data.batch_size and --data.max_device_batch. Set those."
            )
        if options.trainer.use_distributed_sampler:
            raise InputError(
                "The data module shares tables among ranks itself. Drop use_distributed_sampler."
            )
        if self.stored is None and (origin := options.ckpt_path or options.weights):
            self.stored = read_weights(str(self.subcommand), origin)  # named in a config file
        if self.stored is None and self.subcommand != "fit":
            raise InputError(
                f"{self.subcommand} needs trained weights. Give --weights ncgm, or a --ckpt_path."
            )
        self.resumes = self.subcommand == "fit" and options.ckpt_path is not None
        self.fine_tunes = self.subcommand == "fit" and self.stored is not None and not self.resumes
        self.out = choose_folder(str(self.subcommand), options.out, options.ckpt_path, self.label)
        self.folder = self.out / self.subfolder
        name = "config" if self.subcommand == "fit" else self.subcommand
        self.save_config_kwargs = {"path": self.folder / f"{name}.yaml", "plain": self.plain_config()}

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except ValueError as error:  # jsonargparse wraps a model's errors in a list of the types it tried
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            raise

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self.config_init[self.subcommand].trainer
        chosen: dict[str, Any] = {"default_root_dir": self.folder, "enable_checkpointing": False}
        chosen |= open_choices(vars(given))
        if isinstance(self.model, TATR):
            chosen["precision"] = "32-true"
        if self.fine_tunes:
            chosen["num_sanity_val_steps"] = -1  # all batches, for `BeforeAndAfter`
        if self.subcommand == "fit" and given.enable_checkpointing is not False:
            chosen["enable_checkpointing"] = True
        callbacks = given.callbacks if isinstance(given.callbacks, list) else [given.callbacks]
        callbacks = [*filter(None, callbacks), *self._callbacks(chosen["enable_checkpointing"])]
        if given.enable_progress_bar is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
            callbacks.append(TQDMProgressBar(refresh_rate=1 if sys.stdout.isatty() else 100))

        trainer = super().instantiate_trainer(
            callbacks=callbacks, logger=self._loggers(given.logger), **chosen
        )
        if self.subcommand == "fit":
            validate_by_optimiser_steps(trainer, self.datamodule)
        return trainer

    def _loggers(self, given: Any) -> list[Logger]:
        if self.subcommand == "predict":
            return []
        if given is None or given is True:
            given = (
                []
                if self.options.trainer.fast_dev_run
                else RunWandbLogger(self.folder, str(self.subcommand), self.resumes)
            )
        return [CsvLog(self.folder), *([given] if isinstance(given, Logger) else given or [])]

    def _callbacks(self, saves: bool) -> list[Callback]:
        options = self.options
        if self.subcommand == "predict":
            formats: Any = [options.format] if isinstance(options.format, str) else options.format
            self.outputs = Outputs(self.folder, formats, options.repeat_spans)
            self.outputs.refuse_to_replace_labels()
            return []
        callbacks: list[Callback] = []
        if options.pictures > 0:
            callbacks.append(Pictures(self.folder / "pictures", options.pictures))
        if self.subcommand != "fit":
            about = {
                "split": "test" if self.subcommand == "test" else "val",
                "eval_margin": options.data.eval_margin,
            }
            if isinstance(self.model, TATR):
                about["model_margin"] = self.model.hparams["margin"]
            self.score_writer = ScoreWriter(self.folder, about)
            return [*callbacks, self.score_writer]
        if self.fine_tunes:
            callbacks.append(BeforeAndAfter())
        if saves:
            callbacks.append(RunCheckpoints(self.folder, max(1, options.save_every), self.plain_config()))
        return [*callbacks, Throughput(options.trainer.log_every_n_steps)]

    def after_instantiate_classes(self) -> None:
        if not self.trainer.is_global_zero:
            logging.getLogger("tsrlab").setLevel(logging.ERROR)
        if "protocol" in self.options:
            self.model.use_protocol(self.options.protocol)
        if self.stored:
            refuse_contradictions(self.stored, self.model, self.options, self.resumes)
            self.model.initialize(self.stored.weights)
            self.model.seen = self.stored.seen

    def fit(self, model: TableModule, datamodule: TableDataModule) -> None:
        # Bad data and missing weights should show before any rank starts or any file is written.
        datamodule.split("train")
        if self.trainer.limit_val_batches:
            datamodule.split("val")
        if not model.has_weights:
            model.initialize()
        log.info("Run folder: %s", self.folder)
        self.trainer.fit(model, datamodule=datamodule, ckpt_path=self.options.ckpt_path, weights_only=True)

    def validate(self, model: TableModule, datamodule: TableDataModule) -> None:
        datamodule.split("val")
        self.trainer.validate(model, datamodule=datamodule, verbose=False)

    def test(self, model: TableModule, datamodule: TableDataModule) -> None:
        datamodule.split("test")
        self.trainer.test(model, datamodule=datamodule, verbose=False)

    def predict(self, model: TableModule, datamodule: DocumentDataModule) -> None:
        predictor = Predictor(model, self.outputs)
        self.trainer.predict(predictor, datamodule=datamodule, return_predictions=False)
        if self.trainer.is_global_zero:
            self.exit_status = predict.report(predictor.outcomes, datamodule.failures, self.folder)


def run(args: list[str]) -> int:
    reuse_freed_memory()
    for name in ("lightning.pytorch", "lightning.fabric"):  # seeds and tips mean nothing to `predict`'s users
        logging.getLogger(name).setLevel(logging.WARNING if args[0] == "predict" else logging.INFO)
    silence_advice()
    first, *others = expand(predict.join_formats(args) if args[0] == "predict" else args)
    if not first.stored:  # weights name their class, and ConRTF is slow to import
        from tsrlab.lightning_modules import NCGM, ConRTF  # noqa: F401  (lets `--model NAME` find them)
    cli = TableCLI(first)
    if args[0] in ("validate", "test"):
        summaries = {first.subfolder: cli.score_writer.summary}
        for other in others:
            cli = TableCLI(other._replace(args=[*other.args, f"--out={cli.out}"]))
            summaries[other.subfolder] = cli.score_writer.summary
        if cli.trainer.is_global_zero:
            log.info("Scores, predictions and pictures are in %s", cli.out)
            if others:
                print_side_by_side(f"Protocol: {cli.options.protocol}", summaries)
            else:
                print_scores(cli.score_writer.summary)
    return cli.exit_status
