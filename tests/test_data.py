import json
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from helpers import texts, write_source
from tsrlab import InputError
from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.augment import augment
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.prepare import prepare
from tsrlab.data_modules.sampler import TrainingDraws, accumulation, evaluation_draws
from tsrlab.grid import table_from_objects
from tsrlab.images import open_image


def read(source, split):
    tables = TableDataModule(str(source)).split(split)
    return [tables[index] for index in range(len(tables))]


def pack_officially(tree, folder):
    """Flat members, in another order in each archive."""
    folder.mkdir()
    for name, archive_name in [
        ("images", "Images"),
        ("words", "Table_Words"),
        ("train", "Annotations_Train"),
        ("val", "Annotations_Val"),
    ]:
        with tarfile.open(folder / f"PubTables-1M-Structure_{archive_name}.tar.gz", "w:gz") as archive:
            for path in sorted((tree / name).iterdir(), reverse=name == "words"):
                archive.add(path, path.name)
    return folder


@pytest.mark.parametrize("archived", [False, True])
def test_tables_come_back_as_they_were_written(archived, source, tmp_path):
    samples = read(pack_officially(source, tmp_path / "test-data") if archived else source, "train")
    assert len(samples) == 12
    for sample in samples:
        original = GeneratedTables("train")[int(sample.id.rpartition("_")[2])]
        assert (sample.words, sample.image.tobytes()) == (original.words, original.image.tobytes())
        np.testing.assert_array_equal(sample.objects.boxes, original.objects.boxes)
        np.testing.assert_array_equal(sample.objects.labels, original.objects.labels)


def test_the_shared_archives_hold_their_stated_counts(shared):
    for name, counts in [("pubtables-1m", [500, 238, 433]), ("fintabnet.c", [100, 150, 300])]:
        data = TableDataModule(str(shared / "data" / name))
        assert [len(data.split(split)) for split in ("train", "val", "test")] == counts


@pytest.mark.parametrize("kept", [0.5, 0.999])
def test_a_truncated_archive_is_named_and_leaves_no_shards(kept, source, tmp_path):
    archive = pack_officially(source, tmp_path / "archives") / "PubTables-1M-Structure_Images.tar.gz"
    archive.write_bytes(archive.read_bytes()[: int(archive.stat().st_size * kept)])
    with pytest.raises(InputError, match=r"Structure_Images\.tar\.gz: truncated"):
        prepare(archive.parent, tmp_path / "cache")
    assert not [path for path in (tmp_path / "cache").iterdir() if path.is_dir()]


def test_bad_tables_are_listed_with_their_cause_and_a_change_is_noticed(tmp_path):
    tree = write_source(tmp_path / "tree", train=16)
    clean = prepare(tree, tmp_path / "cache")
    assert prepare(tree, tmp_path / "cache") == clean
    (tree / "train/generated_train_0.xml").write_text("<annotation>")
    (tree / "images/generated_train_1.png").write_bytes(b"not an image")
    (tree / "images/generated_train_2.png").unlink()
    (tree / "words/generated_train_3_words.json").write_text(json.dumps([{"text": "a"}]))
    renamed = tree / "train/generated_train_4.xml"
    renamed.write_text(renamed.read_text().replace("table column header", "heading"))
    (tree / "train/generated_train_5.xml").unlink()
    resized = tree / "train/generated_train_13.xml"
    resized.write_text(
        resized.read_text().replace("<annotation>", "<annotation><size><width>9000</width></size>")
    )
    listed = (prepare(tree, tmp_path / "cache") / "left-out.txt").read_text().splitlines()
    assert "generated_train_13.xml: its size" in listed.pop(2)
    causes = ["well-formed", "readable image", "no image", "list of words", "'heading'", "no XML"]
    for index, (line, cause) in enumerate(zip(listed, causes, strict=True)):
        assert f"generated_train_{index}" in line and cause in line

    shutil.rmtree(tree / "images")
    with pytest.raises(InputError, match="0 tables are usable"):
        prepare(tree, tmp_path / "cache")


def test_xml_entities_are_not_expanded(tmp_path):
    tree = write_source(tmp_path / "tree", train=3)
    (tmp_path / "secret").write_text("table row")
    labels = tree / "train/generated_train_0.xml"
    doctype = f'<!DOCTYPE annotation [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    labels.write_text(doctype + labels.read_text().replace("table row", "&e;"))
    assert [sample.id for sample in read(tree, "train")] == ["generated_train_1", "generated_train_2"]


def test_augmentation_varies_the_margins_and_keeps_the_table():
    sample = GeneratedTables("train")[3]
    results = [augment(sample, np.random.default_rng(seed)) for seed in range(40)]
    margins = [result.objects.extent()[0] for result in results]
    assert min(margins) < 2 and max(margins) > 30
    first = sample.words.index(table_from_objects(sample.objects, sample.words).cells[-1].words[0])
    for result in results:
        assert texts(table_from_objects(result.objects, result.words)) == texts(
            table_from_objects(sample.objects, sample.words)
        )
        ink, original = (
            np.asarray(s.image.crop(s.words[first].box).convert("L")).ravel() for s in (result, sample)
        )
        assert np.corrcoef(ink, original)[0, 1] > 0.95


@pytest.mark.parametrize("form", ["16-bit", "transparent", "palette", "rotated"])
def test_images_as_people_save_them(form, tmp_path):
    grey = GeneratedTables("val")[0].image.convert("L")
    path = tmp_path / "table.png"
    if form == "16-bit":
        Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(path)
    elif form == "transparent":
        Image.merge("LA", [Image.new("L", grey.size), grey.point(lambda value: 255 - value)]).save(path)
    elif form == "palette":
        grey.convert("P").save(path)
    else:
        exif = Image.Exif()
        exif[0x0112] = 6
        grey.rotate(90, expand=True).save(path, exif=exif)
    np.testing.assert_array_equal(open_image(path, "table.png"), grey.convert("RGB"))


def steps_of(ranks, max_device_batch, first_step=0):
    """Each step's (table, seed) pairs over all ranks."""
    passes = accumulation(8, ranks, max_device_batch)
    by_rank = [
        list(TrainingDraws(43, 8, passes, rank, ranks, 7, lambda: first_step)) for rank in range(ranks)
    ]
    assert {len(draws) for draws in by_rank} == {5 * passes}
    return [
        sorted(
            pair
            for draws in by_rank
            for draw in draws[step * passes :][:passes]
            for pair in zip(*draw, strict=True)
        )
        for step in range(5)
    ]


def test_a_step_holds_the_same_tables_on_any_number_of_devices():
    alone = steps_of(1, 8)
    assert alone == steps_of(1, 3) == steps_of(2, 2) == steps_of(8, 8)
    assert len({table for step in alone for table, _ in step}) == 40
    assert steps_of(2, 8, first_step=3)[:2] == alone[3:]
    assert [table for table, _ in steps_of(1, 8, first_step=5)[0]] != [table for table, _ in alone[0]]
    with pytest.raises(InputError, match="multiple of 3"):
        accumulation(8, 3, 8)


@pytest.mark.parametrize("count", [1, 5, 17])
def test_each_table_is_evaluated_once_and_no_rank_is_idle(count):
    by_rank = [evaluation_draws(list(range(count)), 2, rank, 4) for rank in range(4)]
    assert all(by_rank)
    assert sorted(index for draws in by_rank for draw in draws for index in draw.indices) == list(
        range(count)
    )
