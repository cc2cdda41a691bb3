"""`tsrlab export`: a checkpoint as shareable weights or as ONNX."""

import argparse
import logging
from pathlib import Path

from tsrlab.errors import InputError

log = logging.getLogger(__name__)


def run(args: list[str]) -> int:
    parser = argparse.ArgumentParser("tsrlab export", description="Write a checkpoint as weights or as ONNX.")
    parser.add_argument("weights", help="a checkpoint, a weights file, or the name of shipped weights")
    parser.add_argument(
        "--out", type=Path, required=True, help="a new file that ends in .safetensors or .onnx"
    )
    parser.add_argument("--compact", action="store_true", help="round safetensors weights to 8 and 16 bits")
    options = parser.parse_args(args[1:])
    out: Path = options.out
    if out.suffix not in (".safetensors", ".onnx"):
        raise InputError(f"{out}: the ending chooses the format. End it in .safetensors or .onnx.")
    if options.compact and out.suffix == ".onnx":
        raise InputError(f"{out}: --compact is for weights files. Drop it, or end the name in .safetensors.")
    if out.exists():
        raise InputError(f"{out}: it exists, and may hold other weights. Delete it, or choose another name.")

    from tsrlab.weights import BASELINE, read_checkpoint, weights_file

    stored = read_checkpoint(options.weights)
    if stored.model == BASELINE:
        raise InputError(f"{BASELINE} is a baseline to score, and is not exported. Give a tsrlab model.")
    if out.suffix == ".onnx":
        from tsrlab.experiments.onnx_file import onnx_file

        content = onnx_file(stored)
    else:
        content = weights_file(stored, options.compact)
    partial = Path(f"{out}.partial")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(out)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}. Choose a place that can be written to.") from error
    log.info("Wrote %s, %.1f MB.", out, len(content) / 1e6)
    return 0
