"""NCGM through the commands and `Recognizer`."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from PIL import Image

from helpers import logged, run_cli, run_process, word_records, write_source
from tsrlab import InputError, Recognizer, Table
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.ncgm.pipeline import MAX_WORDS

QUIET = ["--trainer.logger=false", "--trainer.precision=32", "--pictures=1"]
SMALL = ["--model.width=32", "--model.blocks=1", "--model.train_words=50", "--data.batch_size=4", *QUIET]


def fit(source, steps):
    return ["fit", "--config=ncgm", "--data.source", source, *SMALL, f"--trainer.max_steps={steps}"]


@pytest.fixture(scope="module")
def run(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ncgm")
    flags = ["--model.lr=0.01", "--trainer.val_check_interval=75", "--trainer.log_every_n_steps=1"]
    assert run_cli(*fit(source, 150), *flags, "--out", folder) == 0
    return folder


def test_it_learns_and_is_scored_like_conrtf_and_by_pairs(run, tmp_path):
    losses = logged(run, "train/loss")
    assert losses[149] < losses[0] / 2
    assert list(logged(run, "train/row_contrast")) == list(losses)
    assert run_cli("test", "--ckpt_path", run / "best.ckpt", "--out", tmp_path, *QUIET) == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["tables"] == 5 and min(scores["grits_con"], scores["pair_f1_column"]) > 0.6
    assert (tmp_path / "pictures/test-worst-0.png").exists()


def test_two_ranks_train_and_give_the_scores_of_one(source, tmp_path):
    run_process(*fit(source, 3), "--trainer.devices=2", "--out", tmp_path / "run")
    assert (
        run_cli("validate", "--ckpt_path", tmp_path / "run/last.ckpt", "--out", tmp_path / "one", *QUIET) == 0
    )
    one = json.loads((tmp_path / "one/scores.json").read_text())
    for name in ("tables", "grits_con", "pair_f1_row", "pair_f1_cell"):
        assert logged(tmp_path / "run", f"val/{name}")[2] == pytest.approx(one[name], abs=1e-3)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(source, tmp_path):
    steady = ["--model.cooldown=0", "--model.warmup_steps=0"]
    assert run_cli(*fit(source, 5), *steady, "--out", tmp_path / "whole") == 0
    assert run_cli(*fit(source, 2), *steady, "--out", tmp_path / "broken") == 0
    assert run_cli("fit", "--ckpt_path", tmp_path / "broken/last.ckpt", "--trainer.max_steps=5", *QUIET) == 0
    broken, whole = (torch.load(tmp_path / name / "last.ckpt")["state_dict"] for name in ("broken", "whole"))
    torch.testing.assert_close(broken, whole, rtol=0, atol=0)


def test_predict_and_recognizer_agree_and_both_ask_for_words(run, source, tmp_path, capsys):
    sample = GeneratedTables("test")[0]
    for name in ("worded", "bare"):
        sample.image.save(tmp_path / f"{name}.png")
    (tmp_path / "worded_words.json").write_text(json.dumps(word_records(sample.words)))
    flags = ["--data.source", tmp_path, "--out", tmp_path / "out", "--format=json"]
    assert run_cli("predict", "--ckpt_path", run / "best.ckpt", *flags) == 1
    assert "bare" in (message := capsys.readouterr().err) and "needs them" in message

    recognize = Recognizer.load(run / "best.ckpt")
    table = recognize(sample.image, words=word_records(sample.words))
    assert table.shape > (1, 1) and 0 <= table.confidence <= 1
    assert Table.from_json((tmp_path / "out/worded.table.json").read_text()).cells == table.cells
    with pytest.raises(InputError, match="needs them"):
        recognize(sample.image)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_batch_gives_the_tables_of_single_calls_and_names_a_bad_image():
    recognize, tables = Recognizer.load("ncgm"), GeneratedTables("test")
    images, words = zip(*((tables[i].image, word_records(tables[i].words)) for i in range(5)), strict=True)
    alone = [recognize(*pair).cells for pair in zip(images, words, strict=True)]
    assert len(set(alone)) == 5
    for batch_size in (None, 3):
        assert [table.cells for table in recognize.batch(images, words, batch_size=batch_size)] == alone
    assert recognize.batch([]) == []
    for bad, cause in (([], "needs them"), ([{"text": "a"}], "bbox")):
        with pytest.raises(InputError, match=rf"^images\[1\]: .*{cause}"):
            recognize.batch(images[:3], [words[0], bad, words[2]], batch_size=3)
    with pytest.raises(InputError, match="for each"):
        recognize.batch(images, words[0])


def test_training_without_words_says_that_it_needs_them(tmp_path, capsys):
    shutil.rmtree(write_source(tmp_path / "tables", train=4, val=1) / "words")
    assert run_cli(*fit(tmp_path / "tables", 1), "--out", tmp_path / "run") == 1
    assert "needs them" in capsys.readouterr().err


def grid_words(rows, columns):
    return [
        {
            "text": f"{row}.{column}",
            "bbox": [10 + 60 * column, 10 + 16 * row, 40 + 60 * column, 21 + 16 * row],
        }
        for row in range(rows)
        for column in range(columns)
    ]


def test_too_many_words_are_refused(run):
    words = grid_words(MAX_WORDS // 20 + 1, 20)
    with pytest.raises(InputError, match="6,020 words are past NCGM's limit of 6,000"):
        Recognizer.load(run / "best.ckpt")(Image.new("RGB", (1220, 4900), "white"), words=words)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_4000_words_come_out_whole_within_2_gb():
    program = """
import json, re, sys
from PIL import Image
from tsrlab import Recognizer
table = Recognizer.load("ncgm")(Image.new("RGB", (1220, 3220), "white"), words=json.load(sys.stdin))
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([peak, [cell.text for cell in table.cells]]))
"""
    words = grid_words(200, 20)
    result = subprocess.run(
        [sys.executable, "-c", program], input=json.dumps(words), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    kilobytes, texts = json.loads(result.stdout)
    assert texts == [word["text"] for word in words]
    assert kilobytes * 1024 < 2e9
