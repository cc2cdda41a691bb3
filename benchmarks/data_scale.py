"""Preparing, starting and loading at scale, on PubTables-1M tables repeated under new names. Linux only.

python benchmarks/data_scale.py build PUBTABLES WORK --tables 100000
python benchmarks/data_scale.py prepare|start|epoch|loader PUBTABLES WORK
"""

import argparse
import io
import subprocess
import sys
import tarfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from tsrlab.conrtf.pipeline import Pipeline
from tsrlab.data_modules.files import open_archive, role
from tsrlab.data_modules.labels import label_named
from tsrlab.data_modules.sampler import TrainingDraws
from tsrlab.data_modules.tables import Batches, TableDataModule
from tsrlab.hardware import reuse_freed_memory

SIZE, BATCH = (448, 640), 8  # those of the recipe `conrtf`
ENDINGS = {"image": ".jpg", "labels": ".xml", "words": "_words.json"}


def real_tables(source: Path) -> list[dict[str, bytes]]:
    tables: dict[str, dict[str, bytes]] = defaultdict(dict)
    for archive in sorted(source.glob("*.tar.gz")):
        with open_archive(str(archive)) as members:
            for name, _, file in members:
                if found := role(Path(name).name):
                    tables[found[0]][found[1]] = file.read()
    return [table for table in tables.values() if len(table) == len(ENDINGS)]


def build(options: argparse.Namespace) -> None:
    """The official archives' names and split, with the members of each in an order of its own."""
    tables, count = real_tables(options.source), options.tables
    val, test = count * 8 // 10, count * 9 // 10
    archives = {"Table_Words": ("words", range(count))}
    for split, numbers in {"Train": range(val), "Val": range(val, test), "Test": range(test, count)}.items():
        archives |= {f"Images_{split}": ("image", numbers), f"Annotations_{split}": ("labels", numbers)}
    (options.work / "archives").mkdir(parents=True)
    for name, (kind, numbers) in archives.items():
        path = options.work / "archives" / f"PubTables-1M-Structure_{name}.tar.gz"
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            for number in Random(name).sample(numbers, len(numbers)):
                content = tables[number % len(tables)][kind]
                entry = tarfile.TarInfo(f"PMC{number // 2}_table_{number % 2}{ENDINGS[kind]}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))


def resident_bytes(process: int | str) -> int:
    """Of a process and its descendants. Pages that they share count once for each."""
    with suppress(OSError):
        own = int(Path(f"/proc/{process}/statm").read_text().split()[1]) * 4096
        lists = Path(f"/proc/{process}/task").glob("*/children")
        return own + sum(resident_bytes(child) for file in lists for child in file.read_text().split())
    return 0


def stored_bytes(folder: Path) -> int:
    with suppress(OSError):
        return sum(path.stat().st_size for path in folder.rglob("*"))
    return 0


def tsrlab(work: Path, *args: str) -> list[str]:
    return [
        sys.executable,
        "-m",
        "tsrlab",
        *args,
        f"--data.source={work}/archives",
        f"--data.cache={work}/cache",
    ]


def training_batches(work: Path, size: tuple[int, int]) -> tuple[Batches, TrainingDraws]:
    tables = TableDataModule(str(work / "archives"), cache=str(work / "cache")).split("train")
    draws = TrainingDraws(len(tables), BATCH, 1, 0, 1, 0, lambda: 0, tables.column("boxes"))
    return Batches(tables.without_words(), Pipeline(size, 0.5), augment=True), draws


def prepare(options: argparse.Namespace) -> None:
    work, memory, disk = options.work, 0, 0
    start = time.perf_counter()
    with subprocess.Popen(tsrlab(work, "prepare")) as process:
        while process.poll() is None:
            memory, disk = max(memory, resident_bytes(process.pid)), max(disk, stored_bytes(work / "cache"))
            time.sleep(0.2)
    seconds = time.perf_counter() - start
    data = TableDataModule(str(work / "archives"), cache=str(work / "cache"))
    count = sum(len(data.split(split)) for split in ("train", "val", "test"))
    print(
        f"{count:,} tables in {seconds:.1f} s: {count / seconds:.0f} a second; peak memory {memory / 1e6:.0f} MB"
    )
    sizes = stored_bytes(work / "archives"), stored_bytes(work / "cache"), disk
    print(
        "archives {:.2f} GB, shards {:.2f} GB, cache at its peak {:.2f} GB".format(
            *(size / 1e9 for size in sizes)
        )
    )


def start(options: argparse.Namespace) -> None:
    """From the command to the log line of its first optimiser step."""
    flags = [
        "--config=conrtf",
        "--model.init=random",
        "--trainer.max_steps=2",
        "--trainer.log_every_n_steps=1",
    ]
    with TemporaryDirectory() as out:
        log, begun = Path(out, "metrics.csv"), time.perf_counter()
        command = tsrlab(options.work, "fit", *flags, "--trainer.limit_val_batches=0", f"--out={out}")
        with subprocess.Popen(command) as process:
            while not (log.exists() and "train/loss" in log.read_text()):
                if process.poll() is not None:
                    raise SystemExit("The run ended before its first step.")
                time.sleep(0.05)
            seconds = time.perf_counter() - begun
    print(f"\nfirst step done after {seconds:.1f} s")


def epoch(options: argparse.Namespace) -> None:
    """Images are shrunk to 64 x 64, to spend the time on reading."""
    batches, draws = training_batches(options.work, (64, 64))
    for step, draw in enumerate(draws, start=1):
        batches[draw]
        if step % (len(draws) // 10) == 0:
            print(f"{step * BATCH:,} tables: {resident_bytes('self') / 1e6:.0f} MB", flush=True)


class Plain(torch.utils.data.Dataset):
    """Loose JPEG and XML files through torchvision: other margins, other colours half the time, and a resize."""

    def __init__(self, folder: Path, to_tensor_first: bool) -> None:
        self.images = sorted(folder.glob("*.jpg"))
        steps = [v2.RandomApply([v2.ColorJitter(0.2, 0.2, 0.2)]), v2.Resize(SIZE)]
        self.transform = v2.Compose([v2.ToImage(), *steps] if to_tensor_first else [*steps, v2.ToImage()])

    def __getitem__(self, index: int) -> tuple[torch.Tensor, ...]:
        image = Image.open(self.images[index]).convert("RGB")
        objects = ElementTree.parse(self.images[index].with_suffix(".xml")).findall("object")
        labels = torch.tensor([label_named(found.findtext("name", ""), "") for found in objects])
        corners = [
            [float(found.findtext(f"bndbox/{s}", "")) for s in ("xmin", "ymin", "xmax", "ymax")]
            for found in objects
        ]
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=image.size[::-1])
        margins = torch.randint(0, 30, (4,))
        left, top = (boxes[:, :2].amin(0) - margins[:2]).int().tolist()
        right, bottom = (boxes[:, 2:].amax(0) + margins[2:]).int().tolist()
        cropped = (v2.functional.crop(part, top, left, bottom - top, right - left) for part in (image, boxes))
        return *self.transform(*cropped), labels

    def batch(self, indices: list[int]) -> torch.Tensor:
        return torch.stack([self[index % len(self.images)][0] for index in indices])


def loader(options: argparse.Namespace) -> None:
    """One process each, in turns, so that all meet the same machine."""
    torch.set_num_threads(1)
    reuse_freed_memory()
    batches, draws = training_batches(options.work, SIZE)
    with TemporaryDirectory() as folder:
        for number, table in enumerate(real_tables(options.source)):
            for kind in ("image", "labels"):
                Path(folder, f"{number}{ENDINGS[kind]}").write_bytes(table[kind])
        on_pil, on_tensors = Plain(Path(folder), False), Plain(Path(folder), True)
        loaders: dict[str, Callable] = {
            "tsrlab": batches.__getitem__,
            "torchvision on PIL images": lambda draw: on_pil.batch(draw.indices),
            "torchvision on uint8 tensors": lambda draw: on_tensors.batch(draw.indices),
        }
        seconds: dict[str, float] = defaultdict(float)
        for draw in islice(draws, options.batches):
            for name, load in loaders.items():
                begun = time.process_time()
                load(draw)
                seconds[name] += time.process_time() - begun
    for name, spent in seconds.items():
        print(f"{name}: {options.batches * BATCH / spent:.0f} tables a second")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (build, prepare, start, epoch, loader)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=steps)
    parser.add_argument(
        "source", type=Path, help="a folder of PubTables-1M's archives, with a few thousand tables"
    )
    parser.add_argument(
        "work", type=Path, help="a folder for the archives that are built, and for their cache"
    )
    parser.add_argument("--tables", type=int, default=10_000)
    parser.add_argument("--batches", type=int, default=250)
    arguments = parser.parse_args()
    steps[arguments.step](arguments)
