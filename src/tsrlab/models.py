"""From a model's name and settings to its network and pipeline."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

from tsrlab.errors import InputError
from tsrlab.recognition import TablePipeline

Settings = Mapping[str, Any]


def _conrtf(settings: Settings) -> tuple[nn.Module, TablePipeline]:
    from tsrlab.conrtf.network import DFine
    from tsrlab.conrtf.pipeline import Pipeline

    design = {name: settings[name] for name in ("size", "backbone", "queries", "freeze", "line_queries")}
    network = DFine(**design, int8=settings.get("int8", False))  # not every checkpoint names it
    return network, Pipeline(tuple(settings["image_size"]), settings["threshold"])


def _ncgm(settings: Settings) -> tuple[nn.Module, TablePipeline]:
    from tsrlab.ncgm.network import CollaborativeGraph
    from tsrlab.ncgm.pipeline import Pipeline
    from tsrlab.ncgm.settings import Design

    design = Design.from_settings(settings)
    return CollaborativeGraph(design), Pipeline(design, tuple(settings["image_size"]))


def _tatr(settings: Settings) -> tuple[nn.Module, TablePipeline]:
    from tsrlab.tatr import Pipeline, pretrained_network

    return pretrained_network(), Pipeline(settings["margin"])


_BUILDERS: dict[str, Callable[[Settings], tuple[nn.Module, TablePipeline]]] = {
    "conrtf": _conrtf,
    "ncgm": _ncgm,
    "tatr": _tatr,
}


def build(model: str, settings: Settings) -> tuple[nn.Module, TablePipeline]:
    if model not in _BUILDERS:
        raise InputError(f"The weights are of an unknown model, {model!r}. Upgrade tsrlab.")
    return _BUILDERS[model](settings)


def for_inference(network: Any) -> nn.Module:
    """The network's fastest form, under the autocast in force."""
    return network.folded() if hasattr(network, "folded") else network
