"""Our speed beside the peers', through each interface. Each timed call gets a table that it has not met.

    python benchmarks/bench.py --source TABLES [--weights ncgm RUN/best.ckpt] [--parts tables forward commands]

Contenders take turns, so that a change in the machine's speed hits them all. It runs on the CPU.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tsrlab import Recognizer, tatr
from tsrlab.conrtf.network import DFine
from tsrlab.data_modules import TableDataModule
from tsrlab.hardware import has_fast_bfloat16
from tsrlab.sample import Sample
from tsrlab.weights import BASELINE_MARGIN, short_names
from tsrlab.words import word_records

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
LARGE_WORDS = (500, 1000)
PARTS = ("tables", "forward", "commands", "step")


def medians(contenders: Mapping[str, Callable[[Any], object]], items: Iterable[Any]) -> dict[str, float]:
    """Seconds per item. The first item warms up, and does not count."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for item in items:
        for name, run in contenders.items():
            start = time.perf_counter()
            run(item)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def report(job: str, seconds: dict[str, float], peer: str) -> None:
    for name, ours in seconds.items():
        if name != peer:
            times = f"{1000 * ours:.0f} ms | {peer}: {1000 * seconds[peer]:.0f} ms"
            print(f"| {job} | {name} | {times} | {seconds[peer] / ours:.1f}x |", flush=True)


def tables(options: argparse.Namespace) -> None:
    """Ours from an image and its words to HTML, against Table Transformer's network alone."""
    network, pipeline = tatr.pretrained_network(), tatr.Pipeline(BASELINE_MARGIN)

    def to_html(recognize: Recognizer, case: tuple[Sample, Any, Any]) -> str:
        return recognize(case[0].image, case[1]).to_html()

    contenders: dict[str, Callable[[Any], object]] = {
        name: partial(to_html, Recognizer.load(origin, "cpu"))
        for name, origin in zip(short_names(options.weights), options.weights, strict=True)
    }
    contenders["TATR"] = torch.inference_mode()(lambda case: network(case[2]))
    split = TableDataModule(options.source).split("test")
    counts = split.column("words")
    large = ((LARGE_WORDS[0] <= counts) & (counts <= LARGE_WORDS[1])).nonzero()[0].tolist()
    for title, indices in (("of any size", range(len(split))), ("of 500 to 1,000 words", large)):
        if len(samples := [split[index] for index in indices[: options.tables + 1]]) > 1:
            cases = (
                (sample, word_records(sample.words), pipeline.inputs([sample]).pixels[0][None] / 255)
                for sample in samples
            )
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                report(f"`Recognizer`, {len(samples) - 1} tables {title}", medians(contenders, cases), "TATR")


@torch.inference_mode()
def forward(options: argparse.Namespace) -> None:
    from transformers_dfine import transformers_dfine

    ours, theirs = DFine("x").eval(), transformers_dfine("x").eval()
    contenders = {"float32": ours, "D-FINE-X": lambda pixels: theirs(pixel_values=pixels / 255)}
    if has_fast_bfloat16("cpu"):
        contenders["bfloat16, the default"] = torch.autocast("cpu", torch.bfloat16)(ours.forward)
    images = (torch.randint(256, (1, 3, 640, 640), dtype=torch.uint8) for _ in range(5))
    report("ConRTF-X forward, 640 x 640", medians(contenders, images), "D-FINE-X")


def commands(options: argparse.Namespace) -> None:
    """Each in a new process, once."""
    split = TableDataModule(options.source).split("test")
    source = f"--data.source={options.source}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (images := folder / "images").mkdir()
        for index in range(count := min(len(split), options.tables)):
            split[index].image.save(images / f"{index}.png")
            (images / f"{index}_words.json").write_text(json.dumps(word_records(split[index].words)))
        jobs = {
            "`tsrlab --help`": ["--help"],
            "`prepare`, an empty cache": ["prepare", source, f"--data.cache={folder / 'cache'}"],
        }
        for model, origin in zip(short_names(options.weights), options.weights, strict=True):
            weights, out = f"--weights={origin}", f"--out={folder / model}"
            inputs = {
                "one image": images / "0.png",
                f"{count} images": images,
                "a PDF": ROOT / "docs/example.pdf",
            }
            for number, (title, path) in enumerate(inputs.items()):
                jobs[f"`predict`, {model}, {title}"] = [
                    "predict",
                    weights,
                    f"--data.source={path}",
                    f"{out}-{number}",
                ]
            quiet = [weights, source, "--trainer.logger=false"]
            jobs[f"`test`, {model}, {len(split)} tables"] = ["test", *quiet, out]
            jobs[f"`score`, {model}'s predictions"] = [
                "score",
                f"{folder / model}/predictions.jsonl",
                options.source,
            ]
            jobs[f"`fit`, {model}, an epoch and two validations"] = [
                "fit",
                *quiet,
                "--trainer.max_epochs=1",
                f"{out}-fit",
            ]
        for job, args in jobs.items():
            start = time.perf_counter()
            env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
            done = subprocess.run(
                [sys.executable, "-m", "tsrlab", *args], env=env, capture_output=True, text=True
            )
            if done.returncode:
                sys.exit(f"{job} failed:\n{done.stderr}")
            print(f"| {job} | | {time.perf_counter() - start:.2f} s | | |", flush=True)


def step(options: argparse.Namespace) -> None:
    script = ROOT / "benchmarks/training_step.py"
    subprocess.run([sys.executable, script, "--source", options.source], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", required=True, help="labelled tables with words")
    parser.add_argument("--weights", nargs="+", default=["ncgm"])
    parser.add_argument("--tables", type=int, default=40, help="the most tables per line")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    print(f"{torch.get_num_threads()} threads\n\n| Job | Ours | Time | Peer | Ratio |\n|---|---|---|---|---|")
    for part in (tables, forward, commands, step):
        if part.__name__ in options.parts:
            part(options)


if __name__ == "__main__":
    main()
