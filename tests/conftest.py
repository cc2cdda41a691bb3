import gzip
import json
import os
from pathlib import Path

import pytest
import torch

from helpers import TINY_CONFIG, run_cli, write_source

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def isolated_machine(tmp_path_factory):
    """No test sees the user's cache, GPUs or W&B account, and rounding does not depend on the cores."""
    torch.set_num_threads(1)
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        del os.environ[name]
    os.environ.update(
        TSRLAB_CACHE=str(home / "cache"),
        OMP_NUM_THREADS="1",
        ORT_DISABLE_TELEMETRY="1",
        CUDA_VISIBLE_DEVICES="",
        WANDB_MODE="offline",
        WANDB_ERROR_REPORTING="false",
        WANDB_CONFIG_DIR=str(home / "wandb"),
        WANDB_CACHE_DIR=str(home / "wandb"),
        WANDB_DATA_DIR=str(home / "wandb"),
        NETRC=str(home / "netrc"),
    )


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real tables and reference values in ../shared are absent")
    return SHARED


def read_jsonl(path):
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


@pytest.fixture(scope="session")
def golden_tables(shared):
    return read_jsonl(shared / "golden/tatr-test.jsonl.gz")


@pytest.fixture(scope="session")
def golden_pairs(shared):
    return read_jsonl(shared / "golden/metric-pairs.jsonl.gz")


@pytest.fixture(scope="session")
def real_test_samples(shared, isolated_machine):
    from tsrlab.data_modules import TableDataModule

    tables = TableDataModule([str(shared / "data" / name) for name in ("pubtables-1m", "fintabnet.c")]).split(
        "test"
    )
    return {sample.id: sample for sample in map(tables.__getitem__, range(len(tables)))}


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return write_source(tmp_path_factory.mktemp("tables"), train=12, val=3, test=5)


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory, source):
    path = tmp_path_factory.mktemp("config") / "tiny.yaml"
    path.write_text(json.dumps(TINY_CONFIG | {"data": TINY_CONFIG["data"] | {"source": [str(source)]}}))
    return path


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny_config, isolated_machine):
    """The folder of a finished tiny run."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    assert run_cli("fit", "--config", tiny_config, "--out", folder) == 0
    return folder
