import json
import pickle

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from helpers import run_cli, word_records
from tsrlab import InputError, Recognizer
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.experiments import onnx_file
from tsrlab.weights import read_checkpoint


def test_exported_weights_give_the_checkpoints_tables_and_name_no_path(trained, source, tmp_path):
    out = tmp_path / "new/weights.safetensors"
    assert run_cli("export", trained / "best.ckpt", "--out", out) == 0
    sample = GeneratedTables("test")[0]
    tables = [
        Recognizer.load(file)(sample.image, word_records(sample.words))
        for file in (out, trained / "best.ckpt")
    ]
    assert tables[0] == tables[1] and tables[0].cells
    assert str(source).encode() not in out.read_bytes() and b"generated_train" not in out.read_bytes()
    with safe_open(out, "pt") as file:
        assert json.loads(file.metadata()["tsrlab"])["version"] == 1
    flags = ["--data.source", source, "--trainer.logger=false", "--out", tmp_path / "scores"]
    assert run_cli("test", "--weights", out, *flags) == 0


def test_compact_weights_are_a_third_of_the_size_and_within_their_rounding(trained, tmp_path):
    full, compact = tmp_path / "full.safetensors", tmp_path / "compact.safetensors"
    assert run_cli("export", trained / "best.ckpt", "--out", full) == 0
    assert run_cli("export", trained / "best.ckpt", "--out", compact, "--compact") == 0
    assert compact.stat().st_size < 0.4 * full.stat().st_size
    exact, rounded = read_checkpoint(full), read_checkpoint(compact)
    assert exact.weights.keys() == rounded.weights.keys() and exact.seen.equal(rounded.seen)
    for name, value in exact.weights.items():
        share = {0: 0, 1: 0, 4: 1 / 250}.get(value.ndim, 1 / 2000)
        torch.testing.assert_close(
            rounded.weights[name], value, rtol=0, atol=float(share * value.abs().max())
        )
    assert run_cli("export", full, "--out", tmp_path / "model.onnx", "--compact") == 1


def test_export_replaces_nothing(trained, tmp_path, capsys):
    (out := tmp_path / "weights.safetensors").write_text("mine")
    assert run_cli("export", trained / "best.ckpt", "--out", out) == 1
    assert out.read_text() == "mine" and "it exists" in capsys.readouterr().err


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_other_files_are_refused_and_never_run(tmp_path):
    torch.save({"tsrlab": Trap(tmp_path / "ran")}, tmp_path / "zipped")
    (tmp_path / "pickled").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign")
    (tmp_path / "empty").touch()
    for name in ("zipped", "pickled", "foreign", "empty", "absent"):
        with pytest.raises(InputError, match=name):
            read_checkpoint(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("model", ["conrtf", "ncgm"])
def test_onnx_has_a_free_batch_and_size_and_is_checked(model, trained, tmp_path, capsys):
    from onnxruntime import InferenceSession

    out = tmp_path / "model.onnx"
    assert run_cli("export", trained / "best.ckpt" if model == "conrtf" else model, "--out", out) == 0
    assert capsys.readouterr().err.count("ONNX Runtime is within") == 2
    session = InferenceSession(out)
    first = session.get_inputs()[0].shape
    assert [isinstance(side, str) for side in first] == (
        [True, False, True, True] if model == "conrtf" else [True] * 2
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["tsrlab"])["model"] == model
    assert b"site-packages" not in out.read_bytes()

    with pytest.raises(InputError, match="differs from PyTorch"):
        changed = onnx_file.exported(read_checkpoint(trained / "best.ckpt" if model == "conrtf" else model))
        for weight in changed.parameters():
            weight.data += 0.05
        onnx_file.check(changed, out.read_bytes())
