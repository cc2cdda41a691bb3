"""`validate` and `test` with several `--weights`: the same tables for all, a subfolder each, one printed table."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from tsrlab.errors import InputError
from tsrlab.models import build
from tsrlab.weights import Stored, read_checkpoint, short_names


def contenders(command: str, origins: list[str], flags: list[str]) -> Iterator[tuple[str, str, Stored]]:
    """Each one's name, origin and weights, which count as having met the tables that any of them has."""
    if command not in ("validate", "test"):
        raise InputError(f"{command} takes one --weights. Several are for validate and test.")
    if any(flag.startswith("--model") for flag in flags):
        raise InputError("A --model setting cannot apply to several --weights. Score that model by itself.")
    weights = [read_checkpoint(origin) for origin in origins]
    for stored in weights:
        build(stored.model, stored.settings)  # a missing extra should not show after an hour of scoring
    seen = torch.cat([stored.seen for stored in weights])
    for name, origin, stored in zip(short_names(origins), origins, weights, strict=True):
        # Without their runs' settings, which could give each its own sources and crops.
        yield name, origin, replace(stored, run={}, seen=seen)
