"""A network as ONNX with free batch and size, checked against PyTorch."""

import logging
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tsrlab.conrtf.boxes import to_corners
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.documents.extras import require
from tsrlab.errors import InputError
from tsrlab.models import build
from tsrlab.ncgm.batching import Graphs, node_axes, pad
from tsrlab.sample import Sample
from tsrlab.weights import KEY, Stored, shareable_header

log = logging.getLogger(__name__)
TOLERANCE = 2e-3  # on probabilities, and on boxes as parts of the image


class _Exported(nn.Module):
    outputs: tuple[str, ...]

    def __init__(self, network: nn.Module, pipeline: Any) -> None:
        super().__init__()
        self.network, self.pipeline = network, pipeline

    def example(self, samples: list[Sample]) -> dict[str, Tensor]:
        """Its size depends on the samples, so that a check covers other sizes than the traced one."""
        raise NotImplementedError

    def free_axes(self, name: str) -> tuple[int, ...]:
        raise NotImplementedError

    def difference(self, ours: list[Tensor], theirs: list[Tensor]) -> float:
        """The largest, and NaN if any output is."""
        raise NotImplementedError


class _ConRTF(_Exported):
    outputs = ("scores", "boxes")

    def example(self, samples: list[Sample]) -> dict[str, Tensor]:
        size = tuple(side + 24 * (len(samples) - 1) for side in self.pipeline.image_size)
        return {"pixels": replace(self.pipeline, image_size=size).inputs(samples).pixels.contiguous()}

    def free_axes(self, name: str) -> tuple[int, ...]:
        return 0, 2, 3

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        predictions = self.network(inputs["pixels"]).predictions
        return predictions.logits[-1].sigmoid(), to_corners(predictions.boxes[-1]).clamp(0, 1)

    def difference(self, ours: list[Tensor], theirs: list[Tensor]) -> float:
        """Queries of nearly equal rank may change places."""
        apart = torch.cat(ours, -1)[:, :, None] - torch.cat(theirs, -1)[:, None]
        return float(apart.abs().amax(3).amin(2).max())


class _NCGM(_Exported):
    outputs = ("pairs", "roles")

    def example(self, samples: list[Sample]) -> dict[str, Tensor]:
        graphs = [graph._replace(places=None) for graph in self.pipeline.inputs(samples).graphs]
        padded = pad(graphs, self.pipeline.design.layout, torch.device("cpu"))
        return {name: tensor for name, tensor in padded._asdict().items() if tensor is not None}

    def free_axes(self, name: str) -> tuple[int, ...]:
        return 0, *(axis + 1 for axis in node_axes(name))

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.network(Graphs(**inputs))

    def difference(self, ours: list[Tensor], theirs: list[Tensor]) -> float:
        apart = [(one.sigmoid() - other.sigmoid()).flatten() for one, other in zip(ours, theirs, strict=True)]
        return float(torch.cat(apart).abs().max())


def exported(stored: Stored) -> _Exported:
    network, pipeline = build(stored.model, stored.settings)
    network.load_state_dict(stored.weights)
    return {"conrtf": _ConRTF, "ncgm": _NCGM}[stored.model](network, pipeline).eval()


def _samples(*indices: int) -> list[Sample]:
    return [GeneratedTables("val")[index] for index in indices]


@torch.no_grad()
def onnx_file(stored: Stored) -> bytes:
    for module in ("onnxruntime", "onnxscript"):
        require(module, "onnx", "Exporting to ONNX")
    model = exported(stored)
    traced = model.example(_samples(0, 1))
    program = torch.onnx.export(
        model,
        kwargs={"inputs": traced},
        input_names=list(traced),
        output_names=model.outputs,
        dynamic_shapes=(
            {name: dict.fromkeys(model.free_axes(name), torch.export.Dim.DYNAMIC) for name in traced},
        ),
        custom_translation_table={torch.ops.aten.searchsorted.Tensor: _searchsorted},
        verbose=False,
    )
    assert program
    program.model.metadata_props[KEY] = shareable_header(stored)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    content = program.model_proto.SerializeToString()
    check(model, content)
    return content


@torch.no_grad()
def check(model: _Exported, content: bytes) -> None:
    session = require("onnxruntime", "onnx", "Checking ONNX").InferenceSession(content)
    for batch in (_samples(2), _samples(3, 4, 5)):
        inputs = model.example(batch)
        outputs = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
        difference = model.difference(list(model(inputs)), list(map(torch.from_numpy, outputs)))
        if not difference <= TOLERANCE:
            raise InputError(
                f"The ONNX model differs from PyTorch by {difference:.2g}, so nothing was written. "
                "Upgrade torch, onnxscript and onnxruntime, or export .safetensors."
            )
        log.info("On a batch of %d, ONNX Runtime is within %.1g of PyTorch.", len(batch), difference)


def _searchsorted(ascending: Any, values: Any) -> Any:
    """ONNX has no such operator. This bisection stops at the last place, where our only caller clamps."""
    from onnxscript import opset18 as op

    count = ascending.shape[0]
    places = op.Sub(values, values)
    for bit in reversed(range(count.bit_length())):
        further = op.Min(op.Add(places, op.Constant(value_int=1 << bit)), op.Constant(value_int=count - 1))
        is_before = op.Less(op.Gather(ascending, op.Sub(further, op.Constant(value_int=1))), values)
        places = op.Where(is_before, further, places)
    return places
