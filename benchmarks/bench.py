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
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas
import torch
import yaml
from PIL import Image

from tsrlab import Recognizer, tatr
from tsrlab.conrtf.network import DFine
from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.mixing import Mixed
from tsrlab.hardware import has_fast_bfloat16
from tsrlab.models import build, for_inference
from tsrlab.weights import BASELINE_MARGIN, read_checkpoint, short_names
from tsrlab.words import word_records

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
LARGE_WORDS = (500, 1000)
BATCH = 8
PREDICT_RUNS = 3  # start-up, which is most of its time, varies much
PARTS = ("tables", "memory", "forward", "commands", "step")
EXAMPLE = ROOT / "docs/example.pdf"
ON_CPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
# getrusage would give the peak of this process, which the child inherits.
PEAK_MEMORY = """
import re, sys
from tsrlab import Recognizer
def peak(): print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 // 10**6)
recognize = Recognizer.load(sys.argv[1])
peak()
for image in sys.argv[2:]:
    recognize(image).to_html()
peak()
"""


class Case(NamedTuple):
    """pixels: each image as Table Transformer takes it, [1, 3, H, W]."""

    images: list[Image.Image]
    words: list[Any]
    pixels: list[torch.Tensor]


def medians(contenders: Mapping[str, Callable[[Any], object]], items: Iterable[Any]) -> dict[str, float]:
    """Seconds per item. The first item warms up, and does not count."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for item in items:
        for name, run in contenders.items():
            start = time.perf_counter()
            run(item)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def report(job: str, seconds: dict[str, float], peer: str, per: int = 1) -> None:
    """A line for each of ours, beside the peer in each precision."""
    peers = {name: time for name, time in seconds.items() if name.startswith(peer)}
    for name, ours in seconds.items():
        if name not in peers:
            ratios = (
                f"{other}: {1000 * time / per:.0f} ms, {time / ours:.1f}x" for other, time in peers.items()
            )
            print(f"| {job} | {name} | {1000 * ours / per:.0f} ms | {'; '.join(ratios)} |", flush=True)


def in_precisions(name: str, network: torch.nn.Module, run: Callable[[Any, Any], object]) -> dict[str, Any]:
    """`run(network, item)` in float32, and in bfloat16 where that is native."""
    contenders = {}
    for bfloat16 in {False, has_fast_bfloat16("cpu")}:
        with (autocast := torch.autocast("cpu", torch.bfloat16, bfloat16)):
            timed = torch.inference_mode()(autocast(partial(run, for_inference(network))))
        contenders[f"{name} in {'bfloat16' if bfloat16 else 'float32'}"] = timed
    return contenders


def large_tables(split: Mixed) -> list[int]:
    counts = split.column("words")
    return ((LARGE_WORDS[0] <= counts) & (counts <= LARGE_WORDS[1])).nonzero()[0].tolist()


def recognizers(origins: Sequence[str]) -> Iterator[tuple[str, Recognizer]]:
    for name, origin in zip(short_names(origins), origins, strict=True):
        yield name, Recognizer.load(origin, "cpu")
        if (stored := read_checkpoint(origin)).settings.get("int8"):
            network, pipeline = build(stored.model, stored.settings | {"int8": False})
            network.load_state_dict(stored.weights)
            yield f"{name} without int8", Recognizer(network, pipeline, "cpu")


def tables(options: argparse.Namespace) -> None:
    """Ours from images and their words to HTML, against Table Transformer's network alone."""
    pipeline, split = tatr.Pipeline(BASELINE_MARGIN), TableDataModule(options.source).split("test")

    def case(indices: Sequence[int]) -> Case:
        samples = [split[index] for index in indices]
        return Case(
            [sample.image for sample in samples],
            [word_records(sample.words) for sample in samples],
            [pipeline.inputs([sample]).pixels[0][None] / 255 for sample in samples],
        )

    def to_html(recognize: Recognizer, case: Case) -> list[str]:
        many = len(case.images) > 1
        found = (
            recognize.batch(case.images, case.words) if many else [recognize(case.images[0], case.words[0])]
        )
        return [table.to_html() for table in found]

    contenders = {name: partial(to_html, recognize) for name, recognize in recognizers(options.weights)}
    contenders |= in_precisions(
        "TATR", tatr.pretrained_network(), lambda network, case: list(map(network, case.pixels))
    )
    count = min(options.tables + 1, len(split))
    jobs = {
        "tables of any size": [[index] for index in range(count)],
        "tables of 500 to 1,000 words": [[index] for index in large_tables(split)[:count]],
        f"batches of {BATCH}, per table": [
            range(start, start + BATCH) for start in range(count, min(2 * count, len(split) - BATCH), BATCH)
        ],
    }
    for title, groups in jobs.items():
        if len(groups) > 1:
            seconds = medians(contenders, map(case, groups))
            report(f"`Recognizer`, {len(groups) - 1} {title}", seconds, "TATR", len(groups[0]))


def memory(options: argparse.Namespace) -> None:
    """In a new process that does nothing else."""
    split = TableDataModule(options.source).split("test")
    if not (large := large_tables(split)):
        return
    with tempfile.TemporaryDirectory() as folder:
        images = save_tables(split, large, Path(folder))
        for name, origin in zip(short_names(options.weights), options.weights, strict=True):
            command = [sys.executable, "-W", "ignore", "-c", PEAK_MEMORY, origin, *map(str, images)]
            loaded, peak = subprocess.check_output(command, env=ON_CPU, text=True).split()
            job = f"Peak memory on {len(large)} tables of 500 to 1,000 words"
            print(f"| {job} | {name} | {peak} MB, of which {loaded} before the first | |", flush=True)


def forward(options: argparse.Namespace) -> None:
    from transformers_dfine import transformers_dfine

    contenders = in_precisions("ConRTF-X", DFine("x").eval(), lambda network, pixels: network(pixels))
    contenders |= in_precisions(
        "D-FINE-X", transformers_dfine("x").eval(), lambda network, pixels: network(pixel_values=pixels / 255)
    )
    images = (torch.randint(256, (1, 3, 640, 640), dtype=torch.uint8) for _ in range(7))
    report("Forward, 640 x 640", medians(contenders, images), "D-FINE-X")


def save_tables(split: Mixed, indices: Iterable[int], folder: Path) -> list[Path]:
    folder.mkdir(exist_ok=True)
    images = {index: folder / f"{index}.png" for index in indices}
    for index, path in images.items():
        split[index].image.save(path)
        (folder / f"{index}_words.json").write_text(json.dumps(word_records(split[index].words)))
    return list(images.values())


def commands(options: argparse.Namespace) -> None:
    """Each in a new process."""
    split = TableDataModule(options.source).split("test")
    source = f"--data.source={options.source}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        images = save_tables(split, range(min(len(split), options.tables)), folder / "images")
        time_command("`tsrlab --help`", "", "--help")
        time_command("`prepare`, an empty cache", "", "prepare", source, f"--data.cache={folder / 'cache'}")
        for model, origin in zip(short_names(options.weights), options.weights, strict=True):
            weights, out = f"--weights={origin}", folder / model
            inputs = {"one image": images[0], f"{len(images)} images": images[0].parent, "a PDF": EXAMPLE}
            for title, path in inputs.items():
                flags = f"--data.source={path}", f"--out={out / title}"
                time_command(f"`predict`, {title}", model, "predict", weights, *flags, runs=PREDICT_RUNS)
            quiet = weights, source, "--trainer.logger=false"
            time_command(f"`test`, {len(split)} tables", model, "test", *quiet, f"--out={out}")
            time_command("`score`, the same", model, "score", str(out / "predictions.jsonl"), options.source)
            epoch = "--trainer.max_epochs=1", "--trainer.limit_val_batches=0", "--trainer.log_every_n_steps=1"
            time_command("`fit`, an epoch", model, "fit", *quiet, *epoch, f"--out={out / 'fit'}")
            rate = pandas.read_csv(out / "fit/metrics.csv")["train/tables_per_second"].median()
            batch = yaml.safe_load((out / "fit/config.yaml").read_text())["data"]["batch_size"]
            print(
                f"| A step of it, on {batch} tables | {model} | {1000 * batch / rate:.0f} ms | |", flush=True
            )


def time_command(job: str, model: str, *args: str, runs: int = 1) -> None:
    command, seconds = [sys.executable, "-m", "tsrlab", *args], []
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(command, env=ON_CPU, capture_output=True, text=True)
        seconds.append(time.perf_counter() - start)
        if done.returncode:
            sys.exit(f"{job} failed:\n{done.stderr}")
    print(f"| {job} | {model} | {statistics.median(seconds):.2f} s | |", flush=True)


def step(options: argparse.Namespace) -> None:
    script = ROOT / "benchmarks/training_step.py"
    subprocess.run([sys.executable, script, "--source", options.source], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", required=True, help="labelled tables with words")
    parser.add_argument("--weights", nargs="+", default=["ncgm", "conrtf"])
    parser.add_argument("--tables", type=int, default=40, help="the most tables per line")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print(
        f"{torch.get_num_threads()} threads\n\n| Job | Ours | Result | Peer, and our lead |\n|---|---|---|---|"
    )
    for part in (tables, memory, forward, commands, step):
        if part.__name__ in options.parts:
            part(options)


if __name__ == "__main__":
    main()
