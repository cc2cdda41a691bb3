"""The `tsrlab` command. It imports a subcommand's code only to run it, so that `--help` is instant."""

import argparse
import io
import logging
import os
import shlex
import signal
import sys

from tsrlab.errors import InputError
from tsrlab.experiments.quick_start import load

COMMANDS = {
    "fit": ("cli", "train a model, fine-tune one, or resume a run"),
    "validate": ("cli", "score a model on the validation tables"),
    "test": ("cli", "score a model on the test tables"),
    "predict": ("cli", "turn PDFs and images into tables"),
    "prepare": ("prepare", "check labelled tables and pack them ahead of training"),
    "score": ("score", "score any system's predictions against the truth"),
    "compare": ("compare", "compare tested or scored runs in one report"),
    "sweep": ("sweep", "run a sweep file's grid or random search, with no account"),
    "export": ("export", "write a checkpoint as shareable weights or as ONNX"),
}
SWEEP_FLAGS = "TSRLAB_SWEEP_FLAGS"


def _sweep_flags() -> list[str]:
    """`wandb agent` takes no flags for its runs, so they come from the environment."""
    try:
        return shlex.split(os.environ.get(SWEEP_FLAGS, "")) if "WANDB_SWEEP_ID" in os.environ else []
    except ValueError as error:
        raise InputError(f"{SWEEP_FLAGS}: {error}. Quote its flags as in a shell.") from error


def _fit_arguments(flags: list[str]) -> list[str]:
    """Swept values come last, and win. A swept list has spaces, so argparse would take it for a source."""
    args = ["fit"]
    for flag in (*_sweep_flags(), *flags):
        args += flag.split("=", 1) if flag.startswith("--") and " " in flag else [flag]
    return args


def main(args: list[str] | None = None) -> int:
    args = sys.argv[1:] if args is None else args
    parser = argparse.ArgumentParser("tsrlab", description="Table structure recognition.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, description) in COMMANDS.items():
        commands.add_parser(name, help=description)
    module, _ = COMMANDS[parser.parse_args(args[:1]).command]

    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.encoding.lower().startswith("utf"):
        sys.stdout.reconfigure(errors="replace")  # a sign that the locale lacks must not cost the results
    log = logging.getLogger("tsrlab")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        args = _fit_arguments(args[1:]) if args[0] == "fit" else args
        return load(f"tsrlab.experiments.{module}", uses_lightning=module == "cli").run(args)
    except (InputError, FloatingPointError) as error:
        log.error("tsrlab: error: %s", error)
        return 1
    except SystemExit as stop:
        if type(stop).__name__ != "SIGTERMException":
            raise
        return 128 + signal.SIGTERM  # Lightning would exit with 0, which passes for a finished run
