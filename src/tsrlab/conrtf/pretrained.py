"""Initial weights: timm's ImageNet backbones, Table Transformer's backbone and published D-FINEs."""

import json
import logging
import re
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from tsrlab.conrtf.network import DFine
from tsrlab.errors import InputError

log = logging.getLogger(__name__)
REMEDY = (
    "Check the name and the network, give a local folder, or start from scratch with --model.init random."
)

# Each list turns transformers' parameter names into ours, applied in order.
_CONV_NAMES = [(r"\.convolution\.", ".conv."), (r"\.normalization\.", ".bn.")]
_RESNET_NAMES = [
    *_CONV_NAMES,
    (r"^model\.backbone\.(conv_encoder\.)?model\.", "backbone.body."),
    (r"embedder\.embedder\.(conv|bn)", r"\g<1>1"),
    *((rf"encoder\.stages\.{stage}\.layers", f"layer{stage + 1}") for stage in range(4)),
    *((rf"\.layer\.{index}\.(conv|bn)", rf".\g<1>{index + 1}") for index in range(2)),
    (r"shortcut\.conv", "downsample.0"),
    (r"shortcut\.bn", "downsample.1"),
]
_FUSION = r"((?:top_down|bottom_up)\.\d)"
_DFINE_NAMES = [
    *_CONV_NAMES,
    (r"^model\.", ""),
    (r"^backbone\.model\.embedder", "backbone.body.stem"),
    (r"^backbone\.model\.encoder\.stages\.", "backbone.body.stages_"),
    (r"^encoder_input_proj", "encoder.inputs"),
    (r"^decoder_input_proj", "encoder.outputs"),
    (r"((?:in|out)puts\.\d)\.0", r"\1.conv"),
    (r"((?:in|out)puts\.\d)\.1", r"\1.norm"),
    (r"^encoder\.(encoder|aifi)\.0\.layers\.0", "encoder.context"),
    (r"lateral_convs", "laterals"),
    (r"fpn_blocks", "top_down"),
    (r"pan_blocks", "bottom_up"),
    (r"downsample_convs\.(\d)\.conv1", r"downsamples.\1.0"),
    (r"downsample_convs\.(\d)\.conv2", r"downsamples.\1.1"),
    (r"bottlenecks\.(\d)\.conv1", r"blocks.\1.wide"),
    (r"bottlenecks\.(\d)\.conv2", r"blocks.\1.point"),
    (r"(csp_rep\d)\.conv1", r"\1.enter"),
    (r"(csp_rep\d)\.conv2", r"\1.bypass"),
    (r"csp_rep1", "first"),
    (r"csp_rep2", "second"),
    (_FUSION + r"\.conv1", r"\1.mix"),
    (_FUSION + r"\.conv2", r"\1.first.leave"),
    (_FUSION + r"\.conv3", r"\1.second.leave"),
    (_FUSION + r"\.conv4", r"\1.merge"),
    (r"self_attn\.q_proj", "attention.query"),
    (r"self_attn\.k_proj", "attention.key"),
    (r"self_attn\.v_proj", "attention.value"),
    (r"self_attn\.(out|o)_proj", "attention.output"),
    (r"self_attn_layer_norm", "attention_norm"),
    (r"\.(fc1|mlp\.layers\.0)", ".ffn.layers.0"),
    (r"\.(fc2|mlp\.layers\.1)", ".ffn.layers.1"),
    (r"final_layer_norm", "ffn_norm"),
    (r"encoder_attn\.sampling_offsets", "sampler.offsets"),
    (r"encoder_attn\.attention_weights", "sampler.weights"),
    (r"gateway\.gate", "gate"),
    (r"gateway\.norm", "gate_norm"),
    (r"query_pos_head", "position"),
    (r"pre_bbox_head", "reference_head"),
    (r"^(decoder\.)?bbox_embed", "decoder.edge_heads"),
    (r"^(decoder\.)?class_embed", "decoder.class_heads"),
    (r"lqe_layers\.(\d)\.reg_conf", r"quality_heads.\1"),
    (r"^enc_output", "selection.project"),
    (r"^enc_score_head", "selection.class_head"),
    (r"^enc_bbox_head", "selection.box_head"),
    (r"^denoising_class_embed", "label_embedding"),
]
_MAY_STAY_FRESH = re.compile(r"class_head|label_embedding|line_projections")


def initialize(network: DFine, init: str) -> None:
    """Load `init`: "random", "imagenet", or a D-FINE or Table Transformer as a hub name or a folder."""
    if init == "random":
        return
    if init == "imagenet":
        _load(network, _imagenet_backbone(network.backbone.name), "backbone.", init)
        return
    try:
        kind = json.loads(_fetch(init, "config.json").read_bytes()).get("model_type")
        weights = load_file(_fetch(init, "model.safetensors"))
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot get the initial weights {init!r}: {error}\n{REMEDY}") from error
    if kind == "d_fine":
        _load(network, _rename(weights, _DFINE_NAMES) | _scaling((0, 0, 0), (1, 1, 1)), "", init)
    elif kind == "table-transformer":
        scaling = _scaling(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        _load(network, _rename(weights, _RESNET_NAMES) | scaling, "backbone.", init)
    else:
        raise InputError(f"{init!r} holds a {kind} model. Give a D-FINE or a Table Transformer.")


def _fetch(source: str, filename: str) -> Path:
    return Path(source, filename) if Path(source).is_dir() else Path(hf_hub_download(source, filename))


def _imagenet_backbone(name: str) -> dict[str, Tensor]:
    try:
        body = timm.create_model(name, pretrained=True, features_only=True)
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot get ImageNet weights for {name!r}: {error}\n{REMEDY}") from error
    settings = timm.data.resolve_model_data_config(body)
    weights = {f"backbone.body.{key}": value for key, value in body.state_dict().items()}
    return weights | _scaling(settings["mean"], settings["std"])


def _scaling(mean: tuple[float, ...], std: tuple[float, ...]) -> dict[str, Tensor]:
    return {"backbone.mean": torch.tensor(mean), "backbone.std": torch.tensor(std)}


def _rename(weights: dict[str, Tensor], rules: list[tuple[str, str]]) -> dict[str, Tensor]:
    renamed = {}
    # Where a head is stored twice, the decoder's own copy sorts last and wins.
    for name, value in sorted(weights.items()):
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    return renamed


def _load(network: DFine, weights: dict[str, Tensor], prefix: str, origin: str) -> None:
    """Fill every tensor under `prefix`. Only per-class tensors and our own additions may be left."""
    ours = {
        name: value
        for name, value in network.state_dict().items()
        if name.startswith(prefix) and not name.endswith("num_batches_tracked")
    }
    unfit = [
        name for name, value in ours.items() if name not in weights or weights[name].shape != value.shape
    ]
    if wrong := [name for name in unfit if not _MAY_STAY_FRESH.search(name)]:
        raise InputError(
            f"{origin!r} does not fit this network: {len(wrong)} tensors are missing or of another shape, "
            f"such as {wrong[0]}. Set --model.size and --model.backbone to those of the weights."
        )
    network.load_state_dict({name: weights[name] for name in ours if name not in unfit}, strict=False)
    fresh = f" Absent or made for other classes, so left fresh: {', '.join(unfit)}." if unfit else ""
    log.info("Loaded %d tensors from %s.%s", len(ours) - len(unfit), origin, fresh)
