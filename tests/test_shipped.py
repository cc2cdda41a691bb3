"""The weights in the package."""

import pytest
import yaml

from helpers import run_cli
from tsrlab.data_modules import TableDataModule
from tsrlab.experiments.recipes import find_config
from tsrlab.weights import SHIPPED, read_checkpoint

NAMES = ["ncgm", "conrtf"]


def test_they_fit_30_megabytes_together():
    assert sorted(file.stem for file in SHIPPED.glob("*.safetensors")) == sorted(NAMES)
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 30e6


@pytest.mark.parametrize("name", NAMES)
def test_they_have_the_settings_of_the_recipe_of_their_name(name):
    wanted = yaml.safe_load(find_config(name).read_text())["model"]["init_args"]
    wanted.pop("init", None)  # exporting drops it
    stored = read_checkpoint(name).settings
    assert {setting: stored[setting] for setting in wanted} == wanted


@pytest.mark.parametrize("name", NAMES)
def test_they_have_met_no_test_table(name, shared):
    data = TableDataModule([str(shared / "data" / source) for source in ("pubtables-1m", "fintabnet.c")])
    seen = read_checkpoint(name).seen.numpy()
    assert len(seen) > 8614 and len(data.unseen_tests(seen)) == 733


def test_conrtf_is_fine_tuned_without_a_download(source, tmp_path, monkeypatch):
    monkeypatch.delattr("tsrlab.conrtf.pretrained.hf_hub_download")
    small = "--trainer.max_steps=2", "--data.batch_size=2", "--trainer.logger=false"
    assert run_cli("fit", "--weights=conrtf", "--data.source", source, *small, "--out", tmp_path) == 0
    tuned, shipped = (read_checkpoint(origin).weights for origin in (tmp_path / "last.ckpt", "conrtf"))
    changed = {name.partition(".")[0] for name in shipped if not tuned[name].equal(shipped[name])}
    assert {"encoder", "decoder"} <= changed and "backbone" not in changed
