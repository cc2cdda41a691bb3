"""Trains, resumes and runs both models on one GPU, checks them against the CPU, and times them beside D-FINE.

    python benchmarks/gpu_check.py [--source PATH]

It needs no network, and stops itself within 8 minutes. Without a GPU it rehearses on the CPU at a tiny size.
"""

import argparse
import faulthandler
import logging
import math
import sys
import tempfile
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import bare_fit  # before the rest of tsrlab, for the packages that may be absent
import numpy as np
import torch
import training_step
from gpu_meters import DEVICE, ON_GPU, clock, peak_memory, per_step, synchronisations
from lightning import Callback, Trainer
from lightning.pytorch.utilities import move_data_to_device

from tsrlab import Recognizer
from tsrlab.conrtf.pipeline import Pipeline
from tsrlab.data_modules import TableDataModule
from tsrlab.experiments.onnx_file import TOLERANCE, exported
from tsrlab.hardware import has_fast_bfloat16, reuse_freed_memory
from tsrlab.ncgm.tokens import KINDS
from tsrlab.sample import Sample
from tsrlab.weights import SHIPPED, read_checkpoint
from tsrlab.words import word_records


class Scale(NamedTuple):
    recipes: tuple[str, ...]
    steps: int
    batch: int
    peer: str  # the size of ConRTF and D-FINE that are timed side by side
    peer_side: int
    peer_steps: int
    tables: int  # recognised one by one
    changes: dict[str, Any]


FULL = Scale(("ncgm", "conrtf", "conrtf-x"), 48, 8, "x", 640, 12, 100, {})
TINY = Scale(("ncgm", "conrtf"), 4, 2, "n", 256, 1, 2, {"model.image_size": [96, 128]})
SCALE = FULL if ON_GPU else TINY
DEADLINE_SECONDS = 450  # imports come on top
RESUMED_STEPS = 3
RESUME_TOLERANCE = 0.05 if ON_GPU else 0.0  # of the loss; a GPU sums gradients in no fixed order
BFLOAT16 = has_fast_bfloat16(DEVICE)


def report(name: str, value: str, passes: bool = True) -> bool:
    print(f"  {name:34} {value}{'' if passes else '   FAILED'}", flush=True)
    return passes


class Probe(Callback):
    """Notes each step's loss and the synchronisations so far, and saves or stops at a step."""

    def __init__(self, saves: dict[int, Path], stop: int = -1, waits: Callable[[], int] = int) -> None:
        self.saves, self.stop, self.count_waits = saves, stop, waits
        self.losses: list[torch.Tensor] = []
        self.waits: list[int] = []

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        self.losses.append(outputs["loss"])
        self.waits.append(self.count_waits())
        if trainer.global_step in self.saves:
            trainer.save_checkpoint(self.saves[trainer.global_step], weights_only=False)
        trainer.should_stop |= trainer.global_step == self.stop


def check_training(recipe: str, source: str, folder: Path) -> bool:
    changes = {
        "model.init": "random",
        "data.source": source,
        "data.batch_size": SCALE.batch,
        "data.max_device_batch": SCALE.batch,
        "trainer.devices": 1,
        "trainer.max_steps": SCALE.steps,
        "trainer.log_every_n_steps": SCALE.steps // 2,  # so the speed is that of the second half
        "trainer.limit_val_batches": 1,
        "trainer.enable_progress_bar": False,
    }
    config, quarter = bare_fit.read_recipe(recipe, changes | SCALE.changes), SCALE.steps // 4
    unbroken = Probe({quarter: folder / "early.ckpt"})
    with peak_memory() as peak:
        model = bare_fit.build_model(config)
        for part in bare_fit.vectorless_parts(model):  # word2vec needs gensim, and changes no speed
            part.set_vectors(
                dict(
                    zip(
                        KINDS,
                        np.random.default_rng(0).normal(size=(len(KINDS), part.vectors.shape[1])),
                        strict=True,
                    )
                )
            )
        trainer = bare_fit.fit(model, config, folder, callbacks=[unbroken])
    losses, logged = torch.stack(unbroken.losses).float().cpu(), trainer.callback_metrics
    first, last = float(losses[:quarter].mean()), float(losses[-quarter:].mean())
    learns = report(f"Loss in {trainer.precision}", f"{first:.2f} to {last:.2f}", last < first or not ON_GPU)
    report("Training", f"{float(logged['train/tables_per_second']):.1f} tables a second")
    report("Waiting for data", f"{float(logged['train/data_wait_share']):.1%} of the time")
    report("Peak memory", peak())

    with synchronisations() as waits:
        resumed = Probe({}, quarter + RESUMED_STEPS, waits)
        bare_fit.fit(
            bare_fit.build_model(config), config, folder / "resumed", str(folder / "early.ckpt"), [resumed]
        )
    report("Host synchronisations a step", per_step(resumed.waits[-1] - resumed.waits[0], RESUMED_STEPS - 1))
    ratios = torch.stack(resumed.losses).float().cpu() / losses[quarter : quarter + RESUMED_STEPS]
    gap = float((ratios - 1).abs().max())
    return report("Resumed losses differ by", f"{gap:.2%}", gap <= RESUME_TOLERANCE) and learns


@torch.no_grad()
def check_outputs(checkpoint: Path, samples: list[Sample]) -> bool:
    """The largest difference in a probability or a box. Rounding can make ConRTF choose other queries."""
    model = exported(read_checkpoint(checkpoint))
    inputs = model.example(samples)
    expected = list(model(inputs))
    model, inputs = model.to(DEVICE), move_data_to_device(inputs, DEVICE)

    def difference(in_bfloat16: bool) -> float:
        with (
            torch.autocast(DEVICE, torch.bfloat16, in_bfloat16),
            torch.backends.cudnn.flags(True, allow_tf32=False),
        ):
            outputs = model(inputs)
        return model.difference(expected, [output.float().cpu() for output in outputs])

    agrees = report("Float32 differs from the CPU by", f"{(gap := difference(False)):.1e}", gap <= TOLERANCE)
    if BFLOAT16:
        agrees &= report(
            "Bfloat16 differs from it by", f"{(gap := difference(True)):.1e}", math.isfinite(gap)
        )
    return agrees


def time_recognizer(recipe: str, checkpoint: Path, samples: list[Sample]) -> None:
    is_shipped = ON_GPU and (SHIPPED / f"{recipe}.safetensors").exists()
    recognize = Recognizer.load(recipe if is_shipped else checkpoint)
    tables = [(sample.image, word_records(sample.words)) for sample in samples]
    with warnings.catch_warnings(action="ignore"):
        recognize(*tables[0])
        start = clock()
        for image, words in tables:
            recognize(image, words).to_html()
    weights = "shipped weights" if is_shipped else "barely trained weights, whose grids are not typical"
    report(
        "Image and words to HTML, batch 1",
        f"{len(tables) / (clock() - start):.1f} tables a second ({weights})",
    )


def time_steps(name: str, make: Callable[..., training_step.Step], inputs: Any) -> float:
    """Tables a second, on a batch that is on the device already."""
    with peak_memory() as peak:
        step = make(BFLOAT16, SCALE.peer, DEVICE)
        for _ in range(training_step.WARMUP_STEPS * ON_GPU):
            step(inputs)
        with synchronisations() as waits:
            step(inputs)
        start = clock()
        for _ in range(SCALE.peer_steps):
            step(inputs)
        speed = SCALE.batch * SCALE.peer_steps / (clock() - start)
    report(
        name, f"{speed:.1f} tables a second, peak memory {peak()}, synchronisations {per_step(waits(), 1)}"
    )
    return speed


def compare_with_dfine(samples: list[Sample]) -> None:
    print(f"A training step of size {SCALE.peer.upper()} at {SCALE.peer_side} x {SCALE.peer_side}")
    inputs = Pipeline((SCALE.peer_side,) * 2, 0.5).inputs(samples[: SCALE.batch])
    inputs = move_data_to_device(inputs, DEVICE)
    ours = time_steps("ConRTF", training_step.ours, inputs)
    if find_spec("transformers") is None:
        report("transformers' D-FINE", 'not measured; run `pip install ".[detect]"`')
    else:
        theirs = time_steps("transformers' D-FINE", training_step.theirs, inputs)
        report("ConRTF over D-FINE", f"{ours / theirs:.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", default="generated", help="labelled tables with words")
    source = parser.parse_args().source
    faulthandler.dump_traceback_later(DEADLINE_SECONDS, exit=True)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    reuse_freed_memory()
    start, passes = clock(), True
    machine = torch.cuda.get_device_name() if ON_GPU else "No GPU, so this is a tiny rehearsal on the CPU"
    print(f"{machine}. PyTorch {torch.__version__}, batches of {SCALE.batch}, tables from {source}.")
    tables = TableDataModule(source).split("train")
    samples = [tables[index % len(tables)] for index in range(SCALE.tables)]
    for recipe in SCALE.recipes:
        print(f"{recipe}, {SCALE.steps} steps", flush=True)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            passes &= check_training(recipe, source, folder)
            passes &= check_outputs(folder / "last.ckpt", samples[:2])
            time_recognizer(recipe, folder / "last.ckpt", samples)
    compare_with_dfine(samples)
    print(f"{'All checks passed' if passes else 'Some checks FAILED'} in {clock() - start:.0f} s.")
    return int(not passes)


if __name__ == "__main__":
    sys.exit(main())
