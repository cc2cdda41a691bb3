"""Packs a labelled source into shards in the cache, once, and says what it found."""

import hashlib
import json
import os
import shutil
import sqlite3
import sys
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from tqdm import tqdm

from tsrlab.data_modules import shards
from tsrlab.data_modules.cache import exclusive
from tsrlab.data_modules.files import SPLITS, Split, is_archive, walk
from tsrlab.data_modules.packing import Shard
from tsrlab.data_modules.pairing import Page, Pairing
from tsrlab.data_modules.staging import LABEL_KINDS, SUFFIXES, create_index, stage
from tsrlab.data_modules.workers import WORKERS, worker_pool
from tsrlab.documents import ocr as ocr_engine
from tsrlab.errors import InputError

RULES = 2  # raise it when the same files would give other tables, so that caches are packed anew
SHARD_PAGES, OCR_SHARD_PAGES, STAGED_TOGETHER = 512, 16, 20_000


def prepare(source: Path, cache: Path, ocr: bool = False) -> Path:
    """Return the folder of `source`'s shards. A changed source gets a new folder."""
    source = source.expanduser().resolve()
    fingerprint = hashlib.sha256(f"{RULES} {ocr} {source}".encode())
    workspace = cache / f"{source.name}-{fingerprint.hexdigest()[:16]}"
    for path in _files(source, cache):
        with suppress(FileNotFoundError):  # a broken link is reported when it is read
            status = os.stat(path)  # noqa: PTH116  (twice as fast)
            fingerprint.update(os.fsencode(f"{path}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    folder = cache / f"{source.name}-{fingerprint.hexdigest()[:16]}"
    if not folder.exists():
        with exclusive(workspace):
            if not folder.exists():
                pack(source, folder, workspace, ocr)
    return folder


def pack(source: Path, folder: Path, workspace: Path, ocr: bool) -> None:
    """`folder` appears whole or not at all. The caller holds `workspace` exclusively."""
    partial = Path(f"{workspace}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # what a killed run left
    staging = partial / "staging"
    staging.mkdir(parents=True)
    try:
        with worker_pool() as pool, closing(create_index(staging / "all.sqlite")) as database:
            if ocr:
                pool.submit(_check_ocr).result()
            _stage(pool, database, source, staging, list(_files(source, folder.parent)))
            _write(pool, database, source, partial, ocr)
        shutil.rmtree(staging)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _check_ocr() -> None:
    ocr_engine.engine()


def _files(source: Path, cache: Path) -> Iterator[str]:
    return (path for path in walk(source, cache) if path.lower().endswith(SUFFIXES) or is_archive(path))


def _progress(title: str, **options: Any) -> tqdm:
    pause = 0.5 if sys.stderr.isatty() else 30  # a log gets a line now and then
    return tqdm(desc=title, mininterval=pause, maxinterval=pause, delay=pause, leave=False, **options)


def _stage(
    pool: Executor, database: sqlite3.Connection, source: Path, staging: Path, files: list[str]
) -> None:
    loose = [path for path in files if not is_archive(path)]
    jobs = [[path] for path in files if is_archive(path)]
    jobs += [loose[start : start + STAGED_TOGETHER] for start in range(0, len(loose), STAGED_TOGETHER)]
    largest_first = sorted(enumerate(jobs), key=lambda job: -Path(job[1][0]).lstat().st_size)
    futures = {
        number: pool.submit(stage, job, source.parent, staging / f"{number}.spool")
        for number, job in largest_first
    }
    with _progress(f"Reading {source.name}", unit="B", unit_scale=True) as progress:
        pending = set(futures.values())
        while pending:
            done, pending = wait(pending, 0.5, FIRST_EXCEPTION)
            for future in done:
                future.result()
            progress.update(sum(path.stat().st_size for path in staging.iterdir()) - progress.n)
    for number in range(len(jobs)):
        database.execute("ATTACH ? AS part", (str(futures[number].result()),))
        database.executescript(
            "INSERT INTO files SELECT * FROM part.files; INSERT INTO problems SELECT * FROM part.problems; DETACH part"
        )


def _shards(
    pool: Executor, pages: Iterator[Page], folder: Path, ocr: bool
) -> Iterator[tuple[Split, int, Shard]]:
    """Each shard with its split and its number of pages, in order. Only a few are under way at once."""
    running: deque[tuple[Split, int, Future[Shard]]] = deque()
    started: Counter[Split] = Counter()
    for split, group in _groups(pages, OCR_SHARD_PAGES if ocr else SHARD_PAGES):
        shard = Shard(folder / f"{split}-{started[split]:05}.parquet", ocr)
        started[split] += 1
        running.append((split, len(group), pool.submit(shard.write, group)))
        if len(running) > 2 * WORKERS:
            split, count, future = running.popleft()
            yield split, count, future.result()
    yield from ((split, count, future.result()) for split, count, future in running)


def _groups(pages: Iterator[Page], size: int) -> Iterator[tuple[Split, list[Page]]]:
    waiting: dict[Split, list[Page]] = {}
    for page in pages:
        assert page.split
        waiting.setdefault(page.split, []).append(page)
        if len(waiting[page.split]) == size:
            yield page.split, waiting.pop(page.split)
    yield from waiting.items()


def _write(pool: Executor, database: sqlite3.Connection, source: Path, folder: Path, ocr: bool) -> None:
    pairing = Pairing(database)
    (total,) = database.execute(f"SELECT count(*) FROM files WHERE kind IN {LABEL_KINDS}").fetchone()
    splits: dict[Split, dict[str, int]] = {split: {} for split in SPLITS}
    counts: Counter[str] = Counter()
    problems: list[str] = []
    with _progress(f"Packing {source.name}", total=total, unit=" images") as progress, ExitStack() as stack:
        indexes = {split: stack.enter_context(shards.index_writer(folder, split)) for split in SPLITS}
        for split, pages, shard in _shards(pool, pairing.pages(), folder, ocr):
            if shard.tables:
                splits[split][shard.path.name] = len(shard.tables)
                indexes[split].write_table(shards.index_of(shard.tables))
            counts += shard.counts + Counter(without_words=sum(not table.words for table in shard.tables))
            problems += shard.problems
            progress.update(pages)

    problems = [" ".join(problem.splitlines()) for problem in problems + pairing.problems]
    usable = sum(sum(sizes.values()) for sizes in splits.values())
    if usable <= len(problems):
        shown = (
            "\n  ".join(problems[:5])
            or "Give images with their PASCAL VOC, COCO, YOLO, PubTabNet or SciTSR labels."
        )
        raise InputError(f"{source}: {usable} tables are usable and {len(problems)} are not.\n  {shown}")
    (folder / shards.LEFT_OUT).write_text("".join(f"{problem}\n" for problem in problems), "utf-8")
    manifest = {
        "version": shards.VERSION,
        "splits": splits,
        "without_words": counts.pop("without_words", 0),
        "counts": counts,
        "drawn_splits": pairing.drawn,
        "indexed": True,
        "hashed": True,
        "packing": uuid4().hex,  # tells copies of this folder from those of another with the same counts
    }
    (folder / shards.MANIFEST).write_text(json.dumps(manifest, indent=1))
