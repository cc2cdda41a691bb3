"""`test` leaves out what the weights have met."""

import json

from helpers import run_cli, voc_xml
from tsrlab.data_modules.generated import GeneratedTables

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

    met = {"PMC1_table_5": 23, "0002": 22, "generated_train_3": 3}
    new = {"PMC12_table_0": 24, "0001": 25}
    test = ["test", "--weights", tmp_path / "tuned.safetensors", *QUIET, "--out", tmp_path / "scores"]
    assert run_cli(*test, "--data.source", write(tmp_path / "mixed", test=met | new)) == 0
    assert "Leaving out 3 test tables" in capsys.readouterr().err
    lines = (tmp_path / "scores/predictions.jsonl").read_text().splitlines()
    assert {json.loads(line)["id"] for line in lines} == set(new)
    assert json.loads((tmp_path / "scores/scores.json").read_text())["tables_seen_in_training"] == 3

    assert run_cli(*test, "--data.source", write(tmp_path / "met", test=met)) == 1
    assert "all 3 test tables" in capsys.readouterr().err
