"""A size-N training step at 640 x 640: ours beside transformers' D-FINE.

    python benchmarks/training_step.py [--source PATH]

A step is forward, loss, backward, clipping and AdamW; ours also updates its weight average. Each contender
has its own process, and they take turns, so that a change in the machine's speed hits them all.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from tsrlab.conrtf.pipeline import Inputs, Pipeline
from tsrlab.conrtf.sizes import SizeName
from tsrlab.data_modules import TableDataModule
from tsrlab.hardware import has_fast_bfloat16, reuse_freed_memory
from tsrlab.lightning_modules import ConRTF
from tsrlab.lightning_modules.schedule import update_average

sys.path.append(str(Path(__file__).parents[1] / "tests"))
WARMUP_STEPS = 2
Step = Callable[[Inputs], None]


def ours(bfloat16: bool, size: SizeName = "n", device: str = "cpu") -> Step:
    reuse_freed_memory()
    model = ConRTF(size=size, init="random").to(device).train()
    optimizer = torch.optim.AdamW(model.parameter_groups(), fused=True)

    def step(inputs: Inputs) -> None:
        with torch.autocast(device, torch.bfloat16, bfloat16):
            loss = torch.stack(list(model.losses(inputs).values())).sum()
        loss.backward()
        model.configure_gradient_clipping(optimizer, 0.1)
        optimizer.step()
        optimizer.zero_grad()
        update_average(model.average, model.network, 1000, 0.9999)

    return step


def theirs(bfloat16: bool, size: SizeName = "n", device: str = "cpu") -> Step:
    from transformers_dfine import transformers_dfine

    model = transformers_dfine(size).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2.5e-4)

    def step(inputs: Inputs) -> None:
        labels = [
            {"boxes": boxes[:count], "class_labels": classes[:count]}
            for boxes, classes, count in zip(*inputs.targets, strict=True)
        ]
        with torch.autocast(device, torch.bfloat16, bfloat16):
            loss = model(pixel_values=(inputs.pixels / 255).contiguous(), labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()

    return step


def serve(pipe: Connection, make: Callable[[bool], Step], bfloat16: bool) -> None:
    torch.manual_seed(0)
    step = make(bfloat16)
    while inputs := pipe.recv():
        start = time.perf_counter()
        step(inputs)
        pipe.send(time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", default="generated")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    tables, pipeline = TableDataModule(options.source).split("train"), Pipeline((640, 640), 0.5)
    precisions = [False, True] if has_fast_bfloat16("cpu") else [False]

    context, pipes = multiprocessing.get_context("spawn"), {}
    for make in (ours, theirs):
        for bfloat16 in precisions:
            pipes[make, bfloat16], far_end = context.Pipe()
            context.Process(target=serve, args=(far_end, make, bfloat16), daemon=True).start()
    seconds: dict[tuple, list[float]] = {contender: [] for contender in pipes}
    for number in range(WARMUP_STEPS + options.steps):
        inputs = pipeline.inputs([tables[number * options.batch + index] for index in range(options.batch)])
        for contender, pipe in pipes.items():
            pipe.send(inputs)
            seconds[contender].append(pipe.recv())

    for pipe in pipes.values():
        pipe.send(None)

    median = {contender: statistics.median(times[WARMUP_STEPS:]) for contender, times in seconds.items()}
    print(f"Batch {options.batch}, {torch.get_num_threads()} threads, median of {options.steps} steps")
    rows = {"defaults": (precisions[-1], False)} | {
        "bfloat16" if b else "float32": (b, b) for b in precisions
    }
    for name, (our_precision, their_precision) in rows.items():
        mine, other = median[ours, our_precision], median[theirs, their_precision]
        print(f"{name:9} tsrlab {mine:.2f} s   transformers {other:.2f} s   {other / mine:.2f}x")


if __name__ == "__main__":
    main()
