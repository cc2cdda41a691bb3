"""Reads a W&B sweep file, and lists the values of its grid or random search."""

import logging
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import yaml

from tsrlab.errors import InputError

log = logging.getLogger(__name__)
Values = dict[str, Any]
USED_KEYS = {"command", "method", "metric", "parameters", "program", "run_cap"}
LABEL_KEYS = {"description", "entity", "name", "project"}
DRAWS_PER_TRIAL = 100  # a small space runs out of new values
_ENVIRONMENT_MACRO = re.compile(r"\$\{envvar:(\w+)\}")


class Parameter(NamedTuple):
    """choices: None for a continuous range."""

    choices: Sequence[Any] | None
    draw: Callable[[Random], Any]


@dataclass(frozen=True)
class Sweep:
    """flags: those that the file's command gives to `fit`."""

    path: Path
    flags: list[str]
    method: str
    metric: str
    maximize: bool
    parameters: dict[str, Parameter]
    run_cap: int | None

    def trials(self, count: int | None, seed: int) -> list[Values]:
        """A larger `count` gives the same trials first."""
        count = count or self.run_cap
        if self.method == "grid":
            grid = product(*(parameter.choices or () for parameter in self.parameters.values()))
            found: Iterator[Values] = (dict(zip(self.parameters, values, strict=True)) for values in grid)
        elif count:
            random = Random(seed)
            found = (
                {name: parameter.draw(random) for name, parameter in self.parameters.items()}
                for _ in range(count * DRAWS_PER_TRIAL)
            )
        else:
            raise InputError(f"{self.path}: a random search has no end. Add run_cap to it, or give --count.")
        return list(islice(_distinct(found), count))


def _distinct(trials: Iterator[Values]) -> Iterator[Values]:
    seen = set()
    for values in trials:
        if repr(values) not in seen:
            seen.add(repr(values))
            yield values


def read_sweep(path: Path) -> Sweep:
    try:
        return _sweep(path, yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: not readable YAML ({error}). Correct it, and save it as UTF-8.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _sweep(path: Path, content: Any) -> Sweep:
    if not (
        isinstance(content, dict) and isinstance(content.get("parameters"), dict) and content["parameters"]
    ):
        raise InputError("it has no parameters. Start from one of the shipped sweep files.")
    if "early_terminate" in content:
        log.warning("%s: only W&B stops runs early. Here each runs to its end.", path)
    if unknown := content.keys() - USED_KEYS - LABEL_KEYS - {"early_terminate"}:
        raise InputError(f"{min(map(str, unknown))} is not known here. Correct or remove it.")
    method, metric, cap = content.get("method"), content.get("metric", {}), content.get("run_cap")
    if method not in ("grid", "random"):
        raise InputError(f"the method is {method}. Choose grid or random, or run it with `wandb agent`.")
    goal = metric.get("goal", "minimize") if isinstance(metric, dict) else None  # W&B's default
    if goal not in ("maximize", "minimize") or not isinstance(metric.get("name"), str):
        raise InputError(
            "its metric is missing or wrong. Write metric: {name: val/grits_con, goal: maximize}."
        )
    if cap is not None and not (isinstance(cap, int) and cap > 0):
        raise InputError(f"run_cap is {cap!r}. Give a whole number of 1 or more.")
    parameters = {}
    for name, spec in content["parameters"].items():
        try:
            parameters[str(name)] = parameter = _parameter(spec)
            if method == "grid" and parameter.choices is None:
                raise ValueError("a grid cannot cover a continuous range")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"parameter {name}: {error}. Under a flat name such as model.lr, give a value, a list of "
                "values, or min and max with the distribution int_uniform, uniform or log_uniform_values."
            ) from error
    return Sweep(path, _fit_flags(content), method, metric["name"], goal == "maximize", parameters, cap)


def _parameter(spec: Any) -> Parameter:
    if not isinstance(spec, dict):
        raise TypeError(f"it is a bare {spec!r}")
    given, distribution = spec.keys() - {"distribution"}, spec.get("distribution")
    if given in ({"value"}, {"values"}) and distribution in (None, "constant", "categorical"):
        choices = spec.get("values", [spec.get("value")])
        if not (isinstance(choices, list) and choices):
            raise TypeError("its values are no list, or an empty one")
        if None in choices:
            raise ValueError("an agent would pass null as the text None, so put it in quotes")
        if not all(isinstance(choice, str | int | float | list) for choice in choices):
            raise TypeError("a value is not text, a number or a list")
        return Parameter(choices, lambda random: random.choice(choices))
    if given != {"min", "max"}:
        raise ValueError(f"{', '.join(map(str, spec)) or 'nothing'} is not supported")
    low, high = float(spec["min"]), float(spec["max"])  # YAML reads 1e-4 as text
    if not -math.inf < low <= high < math.inf:
        raise ValueError("min and max are not finite and in order")
    is_whole = isinstance(spec["min"], int) and isinstance(spec["max"], int)
    match distribution or ("int_uniform" if is_whole else "uniform"):
        case "int_uniform" if is_whole:
            numbers = range(spec["min"], spec["max"] + 1)
            return Parameter(numbers, lambda random: random.choice(numbers))
        case "uniform":
            return Parameter(None, lambda random: random.uniform(low, high))
        case "log_uniform_values" if low > 0:
            return Parameter(None, lambda random: low * (high / low) ** random.random())
    raise ValueError(f"{distribution} from {low:g} to {high:g} is not supported")


def _fit_flags(content: dict[str, Any]) -> list[str]:
    command = content.get("command")
    words = [str(word) for word in command] if isinstance(command, list) else []
    if "fit" not in words or words[-1] != "${args}":
        raise InputError(
            'its command must run fit and end in the values. Write command: [tsrlab, fit, --config, NAME, "${args}"].'
        )
    flags = [_ENVIRONMENT_MACRO.sub(_variable, word) for word in words[words.index("fit") + 1 : -1]]
    if macros := [flag for flag in flags if flag.startswith("${")]:
        raise InputError(f"the macro {macros[0]} is not known here. Remove it from the command.")
    return flags


def _variable(macro: re.Match[str]) -> str:
    if macro[1] not in os.environ:
        raise InputError(f"its command uses the environment variable {macro[1]}. Set it.")
    return os.environ[macro[1]]
