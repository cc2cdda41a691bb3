"""`tsrlab prepare`, its cache, and sources that are not plain folders."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from pathlib import Path

import lxml.html
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from helpers import pack_officially, read_split, run_cli, run_process, serving, write_source
from tsrlab import InputError
from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.cache import default_cache
from tsrlab.data_modules.prepare import prepare


def contents(source, split="train", **options):
    return [
        (s.id, s.words, s.image.tobytes(), s.objects.boxes.tolist())
        for s in read_split(source, split, **options)
    ]


def test_prepare_reports_and_draws_and_its_folder_is_a_source(tmp_path, capsys):
    tree = write_source(tmp_path / "tree", train=3, val=1)
    markup = "<script>alert(1)</script>"
    words = tree / "words/generated_val_0_words.json"
    words.write_text(json.dumps([word | {"text": markup} for word in json.loads(words.read_text())]))
    (tree / "images/<b>stray.png").write_bytes(b"")
    flags = ["--data.cache", tree / "cache", "--samples", tmp_path / "page.html"]
    assert run_cli("prepare", "--data.source", tree, *flags) == 0
    folder, report = capsys.readouterr()
    assert "3 train, 1 val, 0 test" in report and "stray.png: it has no XML" in report
    page = lxml.html.parse(tmp_path / "page.html")
    assert len(page.xpath("//img")) == 4 and not page.xpath("//script|//b")
    assert markup in page.xpath("//td/text()") and "<b>stray" in page.findtext(".//li")
    assert prepare(tree, tree / "cache") == Path(folder.strip())  # a cache inside is no change of the source
    assert contents(folder.strip()) == contents(tree, cache=str(tree / "cache"))


def test_shards_from_before_the_index_open_whole(source, tmp_path):
    samples = read_split(source, "train")
    images = [(source / "images" / f"{sample.id}.png").read_bytes() for sample in samples]
    columns = {
        "id": [s.id for s in samples],
        "document": [s.document for s in samples],
        "image": images,
        "word_texts": [[word.text for word in s.words] for s in samples],
        "word_boxes": [np.array([word.box for word in s.words], "<f8").tobytes() for s in samples],
        "boxes": [s.objects.boxes.tobytes() for s in samples],
        "labels": pa.array([s.objects.labels.tolist() for s in samples], pa.list_(pa.int8())),
    }
    pq.write_table(pa.table(columns), tmp_path / "train-00000.parquet", row_group_size=8)
    splits = {"train": {"train-00000.parquet": 12}, "val": {}, "test": {}}
    (tmp_path / "manifest.json").write_text(json.dumps({"version": 1, "splits": splits, "without_words": 0}))
    (tmp_path / "left-out.txt").touch()
    assert contents(tmp_path) == contents(source)
    mixed = TableDataModule([str(tmp_path), str(source)]).split("train")
    assert mixed.column("words").tolist() == [len(sample.words) for sample in samples]


def test_many_shards_hold_every_table_in_order(source, tmp_path, monkeypatch):
    monkeypatch.setattr("tsrlab.data_modules.prepare.SHARD_PAGES", 1)
    monkeypatch.setattr("tsrlab.data_modules.prepare.STAGED_TOGETHER", 7)
    folder = prepare(source, tmp_path)
    assert len(list(folder.glob("train-*"))) == 12 and contents(folder) == contents(source)


@pytest.mark.parametrize("form", ["zip", "tar"])
def test_an_archive_writes_nothing_outside_the_cache(form, source, tmp_path):
    archive = tmp_path / "deep/in" / f"tables.{form}"
    archive.parent.mkdir(parents=True)
    files = {f"../../{path.relative_to(source)}": path for path in source.glob("*/*")}
    files[str(tmp_path / "absolute.json")] = next(source.glob("words/*"))
    with zipfile.ZipFile(archive, "w") if form == "zip" else tarfile.open(archive, "w") as packed:
        for name, path in files.items():
            if form == "zip":
                packed.writestr(name, path.read_bytes())
            else:
                entry = tarfile.TarInfo(name)
                entry.size = path.stat().st_size
                packed.addfile(entry, io.BytesIO(path.read_bytes()))
    folder = prepare(archive, archive.parent / "cache")
    assert contents(folder) == contents(source)
    made = {path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"}
    assert made == {archive, *folder.iterdir()}


@pytest.mark.parametrize("form", ["zip", "tar"])
def test_an_archive_cut_between_two_files_is_named(form, source, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "tables", form, source))
    if form == "tar":
        with tarfile.open(archive) as packed:
            os.truncate(archive, packed.getmembers()[-1].offset)
    else:
        os.truncate(archive, zipfile.ZipFile(archive).infolist()[-1].header_offset)
    with pytest.raises(InputError, match=rf"tables\.{form}: truncated"):
        prepare(archive, tmp_path / "cache")


def test_preparing_survives_a_kill_and_a_crowd(tmp_path):
    tree = write_source(tmp_path / "tree", train=1)
    for number in range(600):
        for name in ("images/{}.png", "train/{}.xml"):
            os.link(tree / name.format("generated_train_0"), tree / name.format(number))
    cache = tmp_path / "cache"
    command = [sys.executable, "-m", "tsrlab", "prepare", f"--data.source={tree}", f"--data.cache={cache}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not list(cache.glob("*.partial/train-*")):
            time.sleep(0.005)
        process.kill()  # the parent alone
        assert process.communicate(timeout=30)[0] == b""  # its workers hold the pipe until they end
    assert [path.suffix for path in cache.iterdir() if path.is_dir()] == [".partial"]

    crowd = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    (folder,) = {process.communicate(timeout=120)[0].strip() for process in crowd}
    assert [path for path in cache.iterdir() if path.is_dir()] == [Path(folder)]
    tables = TableDataModule(folder).split("train")
    assert len({tables.annotated(index).id for index in range(len(tables))}) == 601


def test_shards_stream_from_a_url_into_training(source, tiny_config, tmp_path):
    served = shutil.copytree(prepare(source, default_cache()), tmp_path / "served")
    asked = []

    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            asked.append(self.path)

    fit = ["fit", "--config", tiny_config, "--trainer.max_steps=2", "--trainer.limit_val_batches=0"]
    assert run_cli(*fit, "--out", tmp_path / "local") == 0
    with serving(partial(Files, directory=served)) as url:
        assert run_cli(*fit, "--data.source", url, "--data.workers=2", "--out", tmp_path / "remote") == 0
        assert sorted(path for path in asked if path[1:].startswith(("train", "test"))) == [
            "/train-00000.parquet"
        ]
        os.truncate(served / "test-00000.parquet", 1000)
        with pytest.raises(InputError, match=r"test-00000\.parquet is truncated"):
            read_split(url, "test")
        with pytest.raises(InputError, match=r"cannot read manifest\.json"):
            read_split(f"{url}/elsewhere", "test")
    local, remote = (torch.load(tmp_path / run / "last.ckpt")["state_dict"] for run in ("local", "remote"))
    torch.testing.assert_close(remote, local, rtol=0, atol=0)


def test_a_manifest_cannot_name_files_elsewhere(source, tmp_path):
    served = shutil.copytree(prepare(source, default_cache()), tmp_path / "served")
    manifest = served / "manifest.json"
    manifest.write_text(manifest.read_text().replace("train-0", "../train-0"))
    with pytest.raises(InputError, match="not a plain file name"):
        read_split(served.as_uri(), "train")


def hub_of(files, asked):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.command, self.path))
            name = self.path.rpartition("/")[2]
            if self.path.startswith("/api/datasets/bsmock/pubtables-1m/tree/"):
                listed = [
                    {"type": "file", "path": path, "size": size, "oid": "0"}
                    for path, (size, _) in files.items()
                ]
                content = json.dumps(listed).encode()
            elif self.path.startswith("/datasets/bsmock/pubtables-1m/resolve/"):
                content = files[name][1]
            else:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            return self.command == "GET" and self.wfile.write(content)

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    return Hub


def test_a_named_data_set_is_downloaded_once_after_its_size_is_stated(source, tmp_path):
    archives = pack_officially(source, tmp_path / "archives")
    files = {path.name: (10**7, path.read_bytes()) for path in archives.iterdir()}
    wanted = sorted(files)
    files["PubTables-1M-Detection_Images_Test.tar.gz"] = 10**10, b""
    asked = []
    with serving(hub_of(files, asked)) as url:
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        first = run_process("prepare", "--data.source=pubtables-1m", env=env, cwd=tmp_path)
        assert "4 archives of 0.04 GB" in first.stderr
        assert (
            sorted(path.rpartition("/")[2] for verb, path in asked if verb == "GET" and "resolve" in path)
            == wanted
        )
        asked.clear()
        assert (
            run_process("prepare", "--data.source=pubtables-1m", env=env, cwd=tmp_path).stdout == first.stdout
        )
        assert not asked

        files[wanted[0]] = 10**16, b""
        with pytest.raises(AssertionError, match="GB free"):
            run_process("prepare", "--data.source=pubtables-1m", "--data.cache=other", env=env, cwd=tmp_path)
        assert not [path for _, path in asked if "resolve" in path]
    assert contents(first.stdout.strip()) == contents(source)
