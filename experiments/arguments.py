"""Expands what stock LightningCLI does not know: recipe names, stored configs and repeated sources."""

import argparse
import json
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from tsrlab.data_modules.sources import is_path
from tsrlab.errors import InputError
from tsrlab.experiments.recipes import find_config
from tsrlab.experiments.side_by_side import contenders
from tsrlab.weights import BASELINE, Stored, read_checkpoint

DEFAULT_RECIPE = "conrtf"
MODELS = {
    "conrtf": "tsrlab.lightning_modules.ConRTF",
    "ncgm": "tsrlab.lightning_modules.NCGM",
    BASELINE: "tsrlab.lightning_modules.TATR",
}
# Laid over a model's own recipe when it starts from weights, which need a short run at a lower rate.
FINE_TUNING = {"data": {"batch_size": 8}, "trainer": {"max_steps": 2000, "val_check_interval": 250}}
FINE_TUNING_LR = 4e-4
# A checkpoint must not choose classes to import or places to write, nor describe another machine.
NOT_RESTORED = {
    "trainer": {
        *("callbacks", "logger", "plugins", "profiler", "strategy", "accelerator", "model_registry"),
        *("devices", "num_nodes", "default_root_dir"),
    },
    "data": {"cache", "workers"},
}
# Two ways to say one thing, each with its "off". A flag for one turns off what a config says of the other.
RIVALS = (
    {"trainer.max_steps": "-1", "trainer.max_epochs": "null"},
    {"trainer.val_check_interval": "null", "trainer.check_val_every_n_epoch": "null"},
)


class Expanded(NamedTuple):
    args: list[str]
    stored: Stored | None
    label: str  # names a new run's folder
    subfolder: str = ""  # for one of several weights


def expand(args: list[str]) -> list[Expanded]:
    """One command, or one for each of several `--weights`."""
    command = args[0]
    parser = argparse.ArgumentParser(f"tsrlab {command}", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-c", action="append", default=[])
    parser.add_argument("--weights", action="append", default=[])
    parser.add_argument(
        "--data.source", "--data.source+", dest="sources", action="extend", nargs="+", default=[]
    )
    for name in ("ckpt_path", *chain(*RIVALS)):
        parser.add_argument(f"--{name}")
    known, flags = parser.parse_known_args(args[1:])
    if known.ckpt_path and known.weights:
        raise InputError("--ckpt_path and --weights both name weights. Give one of them.")
    if len(known.weights) > 1:
        return [
            _expand(command, known, flags, origin, stored)._replace(subfolder=name)
            for name, origin, stored in contenders(command, known.weights, flags)
        ]
    origin = known.weights[0] if known.weights else known.ckpt_path
    if origin and any(flag.partition("=")[0] in ("--model.init", "--model.init_args.init") for flag in flags):
        raise InputError(f"--model.init and {origin} both name weights to start from. Give one of them.")
    return [_expand(command, known, flags, origin, read_weights(command, origin) if origin else None)]


def read_weights(command: str, origin: str) -> Stored:
    stored = read_checkpoint(origin)
    if command == "fit" and stored.model == BASELINE:
        raise InputError(
            f"{BASELINE} is a baseline to score, and cannot be trained. Fine-tune --weights ncgm, "
            "or train --config conrtf, which starts from its backbone."
        )
    return stored


def _expand(
    command: str, known: argparse.Namespace, flags: list[str], origin: str, stored: Stored | None
) -> Expanded:
    """Order the settings so that each beats those before it: stored ones, configs, then flags."""
    resumes = command == "fit" and known.ckpt_path
    recipe = stored.model if stored else DEFAULT_RECIPE
    names = known.config or ([recipe] if command == "fit" and not resumes else [])
    configs = [str(find_config(name)) for name in names]
    if stored:
        restored = _restored(stored, command, bool(resumes), origin)
        if is_fine_tuning := command == "fit" and not resumes and names[0] == recipe:
            restored["model"]["init_args"] = stored.settings | {
                "lr": min(stored.settings["lr"], FINE_TUNING_LR)
            }
            restored |= FINE_TUNING
        configs.insert(int(is_fine_tuning), json.dumps(restored))

    ours = {"ckpt_path": known.ckpt_path, "weights": origin if known.weights else None}
    for rivals in RIVALS:
        if given := {name: value for name in rivals if (value := getattr(known, name)) is not None}:
            ours |= rivals | given
    if known.sources:
        ours["data.source"] = json.dumps([source for value in known.sources for source in _sources(value)])
    expanded = [f"--config={config}" for config in configs]
    expanded += [f"--{name}={value}" for name, value in ours.items() if value is not None]
    label = Path(known.config[0]).stem if known.config else recipe
    return Expanded([command, *expanded, *flags], stored, label)


def _sources(value: str) -> list[str]:
    is_list = value.startswith("[") and value.endswith("]") and not Path(value).exists()
    return [str(item) for item in yaml.safe_load(value)] if is_list else [value]


def absolute_sources(sources: list[str] | str) -> list[str]:
    """So that a stored config works from any folder."""
    listed = [sources] if isinstance(sources, str) else sources
    return [str(Path(source).expanduser().resolve()) if is_path(source) else source for source in listed]


def _restored(stored: Stored, command: str, resumes: bool, origin: str) -> dict[str, Any]:
    if stored.model not in MODELS:
        raise InputError(f"{origin}: it holds an unknown model, {stored.model!r}. Upgrade tsrlab.")
    config: dict[str, Any] = {"model": {"class_path": MODELS[stored.model], "init_args": stored.settings}}
    if resumes:
        config |= {
            name: stored.run[name]
            for name in ("seed_everything", "save_every", "pictures")
            if name in stored.run
        }
        for section, left_out in NOT_RESTORED.items():
            config[section] = {k: v for k, v in stored.run.get(section, {}).items() if k not in left_out}
        config["data"].setdefault("group", False)  # a run from before grouping keeps its order
    elif command in ("validate", "test"):
        data = stored.run.get("data", {})
        config["data"] = {
            name: data[name] for name in ("source", "eval_margin", "max_device_batch", "ocr") if name in data
        }
    return config
