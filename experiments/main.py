"""The `tsrlab` command. It imports a subcommand's code only to run it, so that `--help` is instant."""

import argparse
import logging
import sys
from importlib import import_module

from tsrlab.errors import InputError

COMMANDS = {
    "fit": ("cli", "train a model, fine-tune one, or resume a run"),
    "validate": ("cli", "score a model on the validation tables"),
    "test": ("cli", "score a model on the test tables"),
    "predict": ("cli", "turn PDFs and images into tables"),
    "prepare": ("prepare", "check labelled tables and pack them ahead of training"),
    "score": ("score", "score any system's predictions against the truth"),
    "export": ("export", "write a checkpoint as shareable weights or as ONNX"),
}


def main(args: list[str] | None = None) -> int:
    args = sys.argv[1:] if args is None else args
    parser = argparse.ArgumentParser("tsrlab", description="Table structure recognition.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, description) in COMMANDS.items():
        commands.add_parser(name, help=description)
    module, _ = COMMANDS[parser.parse_args(args[:1]).command]

    log = logging.getLogger("tsrlab")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        return import_module(f"tsrlab.experiments.{module}").run(args)
    except (InputError, FloatingPointError) as error:
        log.error("tsrlab: error: %s", error)
        return 1
