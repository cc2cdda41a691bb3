import json
import shutil

import numpy as np
import pytest
import torch
from lightning import LightningModule, Trainer
from PIL import Image

from helpers import pack_officially, read_split, texts, write_source
from tsrlab import InputError
from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.augment import augment
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.prepare import prepare
from tsrlab.data_modules.sampler import Draw, TrainingDraws, accumulation, evaluation_draws
from tsrlab.data_modules.tables import Batches
from tsrlab.grid import table_from_objects
from tsrlab.images import open_image


@pytest.mark.parametrize("archived", [False, True])
def test_tables_come_back_as_they_were_written(archived, source, tmp_path):
    samples = read_split(pack_officially(source, tmp_path / "test-data") if archived else source, "train")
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
    listed.sort(key=lambda line: line.partition("generated_train_")[2])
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
    assert [sample.id for sample in read_split(tree, "train")] == ["generated_train_1", "generated_train_2"]


def test_augmentation_varies_the_margins_and_keeps_the_table(monkeypatch):
    monkeypatch.setattr("tsrlab.data_modules.augment.OCR_CHANCE", 0)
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


def test_words_as_ocr_gives_them_are_fewer_or_junk_and_stay_in_their_columns(monkeypatch):
    monkeypatch.setattr("tsrlab.data_modules.augment.OCR_CHANCE", 1)

    def placed(sample):
        cells = table_from_objects(sample.objects, sample.words).cells
        return {(cell.column, word.text) for cell in cells for word in cell.words}

    sample = GeneratedTables("train")[3]
    results = [placed(augment(sample, np.random.default_rng(seed))) for seed in range(20)]
    added = {text for result in results for _, text in result - placed(sample)}
    assert added and added <= set("|[]I_")
    assert 0.7 < min(len(result & placed(sample)) for result in results) / len(placed(sample)) < 1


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


def grouped(sizes, rank=0, ranks=1, step=0):
    return [draw.indices for draw in TrainingDraws(len(sizes), 8, 1, rank, ranks, 7, lambda: step, sizes)]


def test_grouped_batches_pad_little_and_depend_on_the_step_alone():
    sizes = np.random.default_rng(0).lognormal(4.5, 0.8, 1003).astype(int)
    batches = grouped(sizes)
    assert len(set(np.ravel(batches))) == 1000
    widest = sizes[batches].max(1)
    assert sizes[batches].mean() > 0.8 * widest.mean() and abs(np.corrcoef(widest, range(125))[0, 1]) < 0.3
    assert np.hstack([grouped(sizes, rank, 2) for rank in range(2)]).tolist() == batches
    assert grouped(sizes, step=100)[:25] == batches[100:]
    assert len(set(map(frozenset, batches)) & set(map(frozenset, grouped(sizes, step=125)))) < 5


def ids(sources, split, **options):
    data = TableDataModule([str(source) for source in sources], **options)
    tables = data.split(split)
    listed = [tables[index].id for index in range(len(tables))]
    assert listed == [tables.annotated(index).id for index in range(len(tables))]
    return listed


def test_generated_tables_can_be_added_to_training_alone(source):
    tables = TableDataModule(str(source), add_generated=30)
    ids = tables.split("train").column("id").tolist()
    assert len(ids) == 12 + 30 and ids[-1] == "generated_train_29"
    assert (len(tables.split("val")), len(tables.split("test"))) == (3, 5)


def test_a_low_data_subset_is_seeded_and_nested(source):
    few, more = (ids([source, "generated"], "train", train_tables=count) for count in (4, 9))
    assert len(set(few)) == 4 and set(few) < set(more)
    assert few == ids([source, "generated"], "train", train_tables=4)
    assert few != ids([source, "generated"], "train", train_tables=4, subset_seed=1)
    assert len(ids([source], "val", train_tables=1)) == 3
    with pytest.raises(InputError, match="only 12"):
        ids([source], "train", train_tables=13)


def test_mixed_sources_hold_each_table_once_and_never_train_on_a_held_out_one(source, tmp_path):
    other = write_source(tmp_path / "other", train=1, test=2)
    (other / "train/generated_train_0.xml").rename(other / "test/generated_train_0.xml")
    namesake = other / "test/generated_test_1.xml"
    shutil.copy(source / "test/generated_test_0.xml", namesake)
    shutil.copy(source / "images/generated_test_0.png", other / "images/generated_test_1.png")
    shutil.copy(source / "words/generated_test_0_words.json", other / "words/generated_test_1_words.json")
    assert ids([source, other], "test") == [
        *ids([source], "test"),
        "generated_test_1@2",
        "generated_train_0",
    ]
    assert ids([source, other], "train") == ids([source], "train")[1:]


class WordPipeline:
    needs_words = True

    def check(self, sample):
        if sample.id.endswith("_1"):
            raise InputError("too many words.")

    def inputs(self, samples):
        return [len(sample.words) for sample in samples]


def attached(source, **options):
    data = TableDataModule(str(source), **options)
    data.trainer = Trainer(accelerator="cpu", logger=False)
    model = LightningModule()
    model.pipeline, model.seen = WordPipeline(), torch.zeros(0, dtype=torch.int64)
    data.trainer.strategy.connect(model)
    return data


def test_a_table_that_the_model_refuses_is_named(source):
    tables = TableDataModule(str(source)).split("val")
    assert len(Batches(tables, WordPipeline())[Draw([0, 2])].inputs) == 2
    with pytest.raises(InputError, match="generated_val_1: too many"):
        Batches(tables, WordPipeline())[Draw([1])]


def test_a_model_of_words_gets_batches_by_their_count_and_no_table_without(tmp_path):
    tree = write_source(tmp_path / "tree", train=4, val=1, test=6)
    (tree / "words/generated_train_2_words.json").unlink()
    with pytest.raises(
        InputError, match=r"1 train tables have no words, such as generated_train_2.*--data\.ocr"
    ):
        attached(tree).setup("fit")
    (tree / "test/generated_test_1.xml").unlink()
    counts = [
        count for batch in attached(tree, max_device_batch=2).test_dataloader() for count in batch.inputs
    ]
    assert counts == sorted(len(GeneratedTables("test")[index].words) for index in (0, 2, 3, 4, 5))
