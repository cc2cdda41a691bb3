"""Our metrics beside grits-metric and table-recognition-metric, on one core; then `tsrlab score` at full size.

    pip install table-recognition-metric
    python benchmarks/metric_speed.py ../shared

Every call starts from the table's cells or HTML, so nothing is reused between calls.
"""

import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any

import grits
from table_recognition_metric import TEDS

from tsrlab import Cell, Table, metrics
from tsrlab.formats.json import table_to_record

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import golden_table

TEST_SPLIT_TABLES = 93_834
GRITS = ("grits_top", "grits_con", "grits_loc")


def milliseconds(function: Callable[..., Any], pairs: Sequence[tuple], repeats: int = 3) -> float:
    """The mean per pair, in the best of a few rounds."""
    function(*pairs[0])
    rounds = []
    for _ in range(repeats):
        start = time.perf_counter()
        for pair in pairs:
            function(*pair)
        rounds.append(time.perf_counter() - start)
    return 1000 * min(rounds) / len(pairs)


def peer_grid(table: Table, name: str) -> list:
    cells = [
        grits.TableCell(
            row_nums=list(range(cell.row, cell.row + cell.row_span)),
            column_nums=list(range(cell.column, cell.column + cell.column_span)),
            cell_text=cell.text,
            bbox=list(cell.box),
        )
        for cell in table.cells
    ]
    return getattr(grits, f"cell_list_to_grid_{name.removeprefix('grits_')}")(cells)


def compare(title: str, pairs: list[tuple[Table, Table]], with_peers: bool) -> None:
    print(title)
    documents = [tuple(f"<html><body>{table.to_html()}</body></html>" for table in pair) for pair in pairs]
    for name in (*GRITS, "teds", "teds_struct"):
        ours = milliseconds(getattr(metrics, name), pairs if name in GRITS else documents)
        line = f"  {name:12}{ours:9.3f} ms"
        if with_peers:
            if name in GRITS:
                grids = [(peer_grid(true, name), peer_grid(pred, name)) for pred, true in pairs]
                peer = milliseconds(getattr(grits, name), grids, 1)
            else:
                peer = milliseconds(TEDS(structure_only=name == "teds_struct"), documents, 1)
            line += f"   peer {peer:9.1f} ms   {peer / ours:.0f}x"
        print(line, flush=True)


def large_pair(rows: int, columns: int) -> tuple[Table, Table]:
    """The prediction merges two rows, loses a column and misreads one cell in ten."""
    random = Random(0)
    true = [[f"{random.uniform(0, 1000):.2f}" for _ in range(columns)] for _ in range(rows)]
    pred = [[text + "x" * (random.random() < 0.1) for text in row[:2] + row[3:]] for row in true]
    pred[5:7] = [[f"{upper} {lower}" for upper, lower in zip(*pred[5:7], strict=True)]]
    first, second = (
        Table(
            tuple(
                Cell(r, c, text=text, header=r == 0, box=(c * 50, r * 12, c * 50 + 45, r * 12 + 10))
                for r, row in enumerate(grid)
                for c, text in enumerate(row)
            )
        )
        for grid in (pred, true)
    )
    return first, second


def read_jsonl(path: Path) -> list[dict]:
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


def score_full_split(goldens: list[dict]) -> None:
    """Both sides are our JSON, the form that has every metric."""
    sides = {
        side: [table_to_record(valid_table(golden[side])) for golden in goldens] for side in ("pred", "true")
    }
    with tempfile.TemporaryDirectory() as folder:
        for side, records in sides.items():
            with Path(folder, f"{side}.jsonl").open("w") as file:
                for number in range(TEST_SPLIT_TABLES):
                    file.write(json.dumps({"id": str(number)} | records[number % len(records)]) + "\n")
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "tsrlab", "score", "pred.jsonl", "true.jsonl"], cwd=folder, check=True
        )
        print(f"tsrlab score, {TEST_SPLIT_TABLES:,} tables: {time.perf_counter() - start:.0f} s")


def valid_table(cells: list[dict]) -> Table:
    """The reference lets a few cells overlap. The later one gives up its span."""
    held: set[tuple[int, int]] = set()
    kept = []
    for cell in cells:
        slots = {(row, column) for row in cell["rows"] for column in cell["cols"]}
        free = sorted(slots - held)
        kept += [cell] if len(free) == len(slots) else [cell | {"rows": [r], "cols": [c]} for r, c in free]
        held |= slots
    return golden_table(kept)


def main() -> None:
    golden = Path(sys.argv[1]) / "golden"
    differing = [
        pair
        for pair in read_jsonl(golden / "metric-pairs.jsonl.gz")
        if pair["pred_html"] != pair["true_html"]
    ]
    pairs = [(golden_table(pair["pred"]), golden_table(pair["true"])) for pair in differing]
    compare("200 x 20", [large_pair(200, 20)], with_peers=False)
    print(f"  peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    compare(f"{len(pairs)} real pairs that differ", pairs, with_peers=True)
    compare("60 x 15", [large_pair(60, 15)], with_peers=False)
    score_full_split(read_jsonl(golden / "tatr-test.jsonl.gz"))


if __name__ == "__main__":
    main()
