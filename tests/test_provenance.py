"""`test` leaves out what the weights have met."""

import json
import shutil
from hashlib import blake2b

import numpy as np
import pyarrow.parquet as pq
from PIL import ImageOps

from helpers import run_cli, voc_xml, word_records
from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.prepare import prepare

QUIET = ["--trainer.logger=false", "--pictures=0"]


def write(folder, **splits):
    """Each split maps names to the numbers of generated tables."""
    for split, tables in splits.items():
        (folder / split).mkdir(parents=True)
        for name, index in tables.items():
            sample = GeneratedTables("train")[index]
            sample.image.save(folder / split / f"{name}.png")
            (folder / split / f"{name}.xml").write_text(voc_xml(sample.objects))
    return folder


def test_tables_and_articles_of_the_weights_and_their_parents_are_left_out(trained, tmp_path, capsys):
    own = write(tmp_path / "own", train={"PMC1_table_0": 20, "0001": 21}, val={"0002": 22})
    flags = ["--data.source", own, "--data.batch_size=2", "--trainer.max_steps=1", *QUIET]
    assert run_cli("fit", "--weights", trained / "best.ckpt", *flags, "--out", tmp_path / "run") == 0
    assert run_cli("export", tmp_path / "run/best.ckpt", "--out", tmp_path / "tuned.safetensors") == 0

    met = {"PMC1_table_5": 23, "PMC1_002_00": 26, "renamed": 22, "of-the-parent": 3}
    new = {"PMC12_table_0": 24, "0001": 25}
    test = ["test", "--weights", tmp_path / "tuned.safetensors", *QUIET, "--out", tmp_path / "scores"]
    assert run_cli(*test, "--data.source", write(tmp_path / "mixed", test=met | new)) == 0
    assert "Leaving out 4 test tables" in capsys.readouterr().err
    lines = (tmp_path / "scores/predictions.jsonl").read_text().splitlines()
    assert {json.loads(line)["id"] for line in lines} == set(new)
    assert json.loads((tmp_path / "scores/scores.json").read_text())["tables_seen_in_training"] == 4

    assert run_cli(*test, "--data.source", write(tmp_path / "met", test=met)) == 1
    assert "all 4 test tables" in capsys.readouterr().err


def test_copies_are_known_by_their_image_or_their_text_in_old_shards_too(trained, tmp_path, capsys):
    copies = {"relabelled": 1, "recompressed": 2, "same-boxes": 3}
    folder = write(tmp_path / "copies", test=copies) / "test"
    relabelled, recompressed, same_boxes = (GeneratedTables("train")[index] for index in copies.values())
    (folder / "relabelled.xml").write_text(voc_xml(relabelled.objects.select(relabelled.objects.labels < 3)))
    recompressed.image.save(folder / "recompressed.png", compress_level=1)
    (folder / "recompressed_words.json").write_text(json.dumps(word_records(recompressed.words)))
    ImageOps.mirror(same_boxes.image).save(folder / "same-boxes.png")  # as on another copy of a form

    old = shutil.copytree(prepare(folder.parent, tmp_path / "cache"), tmp_path / "old")
    manifest = json.loads((old / "manifest.json").read_text())
    del manifest["hashed"]
    (old / "manifest.json").write_text(json.dumps(manifest))
    for index in old.glob("index-*"):
        pq.write_table(pq.read_table(index).drop_columns(["image_hash", "text_hash"]), index)

    test = ["test", "--weights", trained / "best.ckpt", *QUIET, "--data.cache", tmp_path / "cache"]
    for tables, hashes in ((folder.parent, False), (old, True), (old, False)):
        assert run_cli(*test, "--data.source", tables, "--out", tmp_path / "scores") == 0
        assert json.loads((tmp_path / "scores/predictions.jsonl").read_text())["id"] == "same-boxes"
        assert ("Hashing 3 test tables" in capsys.readouterr().err) == hashes


def test_the_hashes_of_the_first_weights_still_count(source):
    sample = GeneratedTables("test")[1]
    stored = int.from_bytes(
        blake2b(sample.id.encode() + sample.objects.boxes.tobytes(), digest_size=7).digest()
    )
    assert TableDataModule(str(source)).unseen_tests(np.array([stored])).tolist() == [0, 2, 3, 4]
