"""Trains a recipe on a machine that has PyTorch and Lightning, but cannot install tsrlab's other packages.

    python benchmarks/bare_fit.py conrtf --source PATH --out RUN --set trainer.max_steps=2000

It leaves metrics.csv and the checkpoints of `tsrlab fit`. Without apted and rapidfuzz it does not validate.
"""

import argparse
import inspect
import json
import logging
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from absent_packages import CAN_SCORE
from lightning import Callback, Trainer, seed_everything

from tsrlab.data_modules import TableDataModule
from tsrlab.errors import InputError
from tsrlab.experiments.arguments import absolute_sources, read_weights
from tsrlab.experiments.loggers import CsvLog
from tsrlab.experiments.recipes import find_config
from tsrlab.experiments.run_folder import choose_folder
from tsrlab.experiments.trainer_setup import (
    TRAINER_DEFAULTS,
    open_choices,
    silence_advice,
    validate_by_optimiser_steps,
)
from tsrlab.hardware import reuse_freed_memory
from tsrlab.lightning_modules import TableModule
from tsrlab.lightning_modules.checkpoints import RunCheckpoints
from tsrlab.lightning_modules.throughput import Throughput

log = logging.getLogger("tsrlab")
SAVE_EVERY = 500
Config = dict[str, Any]


def read_recipe(name: str, changes: Config) -> Config:
    """`changes` are by flag, such as "model.lr". The data's defaults are filled in, as checkpoints store them."""
    config = yaml.safe_load(find_config(name).read_text())
    data = {name: given.default for name, given in inspect.signature(TableDataModule).parameters.items()}
    config |= {"data": data | config.get("data", {}), "trainer": TRAINER_DEFAULTS | config.get("trainer", {})}
    sections = {
        "model": (resolve_name(config["model"]["class_path"]), config["model"].setdefault("init_args", {})),
        "data": (TableDataModule, config["data"]),
        "trainer": (Trainer, config["trainer"]),
    }
    if changes.keys() & {"trainer.max_steps", "trainer.max_epochs"}:
        config["trainer"] |= {"max_steps": -1, "max_epochs": None}
    for flag, value in changes.items():
        section, _, setting = flag.partition(".")
        if section not in sections or setting not in inspect.signature(sections[section][0]).parameters:
            raise InputError(f"{flag}: no such setting. Give one of `tsrlab fit`'s, such as model.lr.")
        sections[section][1][setting] = value
    return config


def build_model(config: Config, weights: str | None = None) -> TableModule:
    seed_everything(config.get("seed_everything", 0), verbose=False)
    stored = read_weights("fit", weights) if weights else None
    settings = (stored.settings if stored else {}) | config["model"]["init_args"]
    model = resolve_name(config["model"]["class_path"])(**settings)
    if stored:
        model.initialize(stored.weights)
        model.seen = stored.seen
    return model


def vectorless_parts(model: TableModule) -> list[Any]:
    """NCGM's content embeddings, if gensim has yet to give them word vectors."""
    return [part for part in model.modules() if hasattr(part, "set_vectors") and not part.keys.any()]


def fit(
    model: TableModule,
    config: Config,
    folder: Path,
    resume: str | None = None,
    callbacks: Sequence[Callback] = (),
) -> Trainer:
    silence_advice()
    data, settings = TableDataModule(**config["data"]), config["trainer"] | open_choices(config["trainer"])
    saver = RunCheckpoints(folder, config.get("save_every", SAVE_EVERY), config)
    callbacks = [*callbacks, Throughput(settings["log_every_n_steps"]), saver]
    settings |= {"default_root_dir": folder, "logger": CsvLog(folder), "callbacks": callbacks}
    trainer = Trainer(**settings | ({} if CAN_SCORE else {"limit_val_batches": 0}))
    validate_by_optimiser_steps(trainer, data)
    trainer.fit(model, datamodule=data, ckpt_path=resume, weights_only=True)
    return trainer


def _value(text: str) -> Any:
    try:
        return json.loads(text)  # PyYAML would take 1e-3 for a string
    except ValueError:
        return yaml.safe_load(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("recipe", help="a recipe's name, or a YAML file")
    add("--source", action="append", required=True, help="as --data.source; repeat it to add one")
    add("--out", help="the run's folder (default: a new one in runs/)")
    add("--set", nargs="+", default=[], metavar="FLAG=YAML", help="such as model.lr=1e-3")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--weights", help="to fine-tune")
    start("--ckpt_path", help="to resume, with the same recipe and settings")
    options = parser.parse_args()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    reuse_freed_memory()

    changes = {flag: _value(value) for flag, _, value in (item.partition("=") for item in options.set)}
    config = read_recipe(options.recipe, changes | {"data.source": absolute_sources(options.source)})
    folder = choose_folder("fit", options.out, options.ckpt_path, Path(options.recipe).stem)
    model = build_model(config, options.weights or options.ckpt_path)
    if vectorless_parts(model) and find_spec("gensim") is None:
        raise InputError(
            f"{options.recipe}: its word vectors need gensim, which is not installed. Run one step of "
            "`tsrlab fit` on a machine that has it, and give that checkpoint as --weights."
        )
    if not CAN_SCORE:
        log.warning(
            "Scoring needs apted and rapidfuzz. Nothing is validated, and best.ckpt is the last step."
        )
    log.info("Run folder: %s", folder)
    fit(model, config, folder, options.ckpt_path)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
