"""`tsrlab sweep`: the grid or random search of a W&B sweep file, on this machine and with no account."""

import argparse
import csv
import logging
import math
import shlex
import signal
from pathlib import Path

from rich.console import Console
from rich.table import Table

from tsrlab.errors import InputError
from tsrlab.experiments.sweep_file import Sweep, read_sweep
from tsrlab.experiments.sweeps import SWEEPS, find_sweep
from tsrlab.experiments.trials import Trial, plan_trials, shown

log = logging.getLogger(__name__)
INTERRUPTED = 128 + signal.SIGINT
FAILURES_AT_THE_START = 3


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tsrlab sweep",
        usage="%(prog)s FILE [options] [flags for fit]",
        description="Run a sweep file's grid or random search. Repeat the command to carry on.",
        epilog="Other flags, such as --data.source, go to every fit.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", metavar="FILE", help=f"a W&B sweep file, or one of: {', '.join(SWEEPS)}")
    add("--out", type=Path, help="the sweep's folder (default: runs/ and the file's name)")
    add("--count", type=int, help="only the first so many trials (default: the file's run_cap, or all)")
    add("--search-seed", type=int, default=0, help="draws a random search's values (default: 0)")
    add("--then", choices=("validate", "test"), action="append", default=[], help="score each best.ckpt")
    add("--dry-run", action="store_true", help="list the trials' values, and run nothing")
    return parser


def run(args: list[str]) -> int:
    options, flags = _parser().parse_known_args(args[1:])
    if args[1] != options.file:  # the value of a flag for fit would pass for the file
        raise InputError("The sweep file comes first: tsrlab sweep FILE --data.source PATH.")
    if options.count is not None and options.count < 1:
        raise InputError(f"--count is {options.count}. Give 1 or more.")
    sweep = read_sweep(find_sweep(options.file))
    if fixed := sweep.parameters.keys() & {flag.lstrip("-").partition("=")[0] for flag in flags}:
        raise InputError(f"{sweep.path} sweeps {min(fixed)}. Drop the flag, or change a copy of the file.")
    wanted = sweep.trials(options.count, options.search_seed)
    if options.dry_run:
        for values in wanted:
            print(shlex.join(f"--{name}={value}" for name, value in values.items()))
        return 0

    folder = options.out or Path("runs", sweep.path.stem)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the trial stops too
    try:
        trials = plan_trials(folder, [*sweep.flags, *flags], wanted)
        failed = _run_trials(trials, ["fit", *options.then])
        _report(sweep, trials, folder)
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}. Give another --out.") from error
    except KeyboardInterrupt:
        log.error("Interrupted. The same command carries on from here.")
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, before)
    if failed:
        raise InputError(
            f"These trials failed, each with its cause above: {', '.join(trial.folder.name for trial in failed)}. "
            "The same command tries them again."
        )
    return 0


def _run_trials(trials: list[Trial], stages: list[str]) -> list[Trial]:
    """Returns those that failed."""
    failed: list[Trial] = []
    for number, trial in enumerate(trials, start=1):
        log.info("Trial %d of %d: %s", number, len(trials), trial.folder)
        try:
            if not trial.run(stages):
                failed.append(trial)
        except BlockingIOError:
            log.info("Another process is running it.")
        # A rate that diverges has started to train. Flags that are wrong for every trial have not.
        if number == len(failed) == FAILURES_AT_THE_START and not any(
            (each.folder / "config.yaml").exists() for each in trials
        ):
            raise InputError(f"None of the first {number} trials could start. Correct the cause above.")
    return failed


def _report(sweep: Sweep, trials: list[Trial], folder: Path) -> None:
    """Best first, and trials without a result last."""
    results = [(trial, trial.last_logged(sweep.metric)) for trial in trials]
    sign = -1 if sweep.maximize else 1
    results.sort(key=lambda result: math.inf if result[1] is None else sign * result[1])
    header = ["trial", *sweep.parameters, sweep.metric]
    table = Table(*header)
    with (folder / "trials.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for trial, result in results:
            values = [trial.values[name] for name in sweep.parameters]
            writer.writerow([trial.folder.name, *values, result])
            number = trial.folder.name.partition("-")[0]
            table.add_row(number, *map(shown, values), "-" if result is None else f"{result:.4f}")
    Console(markup=False).print(table)
    if any(trial.is_done("fit") and result is None for trial, result in results):
        log.warning(
            "%s: finished trials logged no %s. Name a column of metrics.csv.", sweep.path, sweep.metric
        )
