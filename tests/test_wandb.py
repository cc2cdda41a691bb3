"""W&B, offline and against a stand-in server on loopback."""

import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from helpers import run_process
from tsrlab.conrtf.loss import TERM_WEIGHTS

RANK_PROBE = """
import torch
from lightning import Callback

class Probe(Callback):
    def on_train_start(self, trainer, module):
        top, left = module.criterion.edge_weights[2, [1, 0]]
        said = f"{top / left:.0f} {torch.initial_seed()}"
        (trainer.checkpoint_callback.folder / f"rank{trainer.global_rank}.txt").write_text(said)
"""


class StandIn(BaseHTTPRequestHandler):
    """Agrees to everything, and keeps what it was sent."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body
        self.server.requests.append((self.path, body))
        reply = {}
        if self.path == "/graphql":
            variables = json.loads(body).get("variables") or {}
            project = {"id": "p", "name": "tsrlab", "entity": {"id": "e", "name": "team"}}
            files = [
                {"name": name, "uploadUrl": f"{self.server.url}/upload/{name}"}
                for name in variables.get("files", [])
            ]
            reply["data"] = {
                "viewer": {
                    "id": "u",
                    "entity": "team",
                    "username": "team",
                    "flags": "{}",
                    "teams": {"edges": []},
                },
                "serverInfo": {"features": []},
                "model": {"bucket": None},
                "upsertBucket": {
                    "bucket": {"id": "r", "name": variables.get("name"), "project": project},
                    "inserted": True,
                },
                "createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files},
            } | self.sweep_fields(json.loads(body)["query"], variables, project)
        content = json.dumps(reply).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def sweep_fields(self, query, variables, project):
        """Each idle agent gets the next of `picks`, which index the uploaded sweep's values."""
        server = self.server
        if "upsertSweep" in query:
            server.sweep = variables["config"]
            server.has_sweep.set()
            return {"upsertSweep": {"sweep": {"name": "s1", "project": project}}}
        if "SweepWithRuns" in query:
            return {"project": {"sweep": {"config": server.sweep, "runs": {"edges": []}}}}
        if "createAgent" in query:
            return {"createAgent": {"agent": {"id": "a"}}}
        if "agentHeartbeat" not in query:
            return {}
        commands = []
        if variables["runState"] == "{}":
            sweep, pick = yaml.safe_load(server.sweep), server.picks.pop()
            args = {name: {"value": spec["values"][pick]} for name, spec in sweep["parameters"].items()}
            commands = [{"type": "run", "run_id": f"run{pick}", "program": sweep["program"], "args": args}]
        return {"agentHeartbeat": {"commands": json.dumps(commands)}}

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.requests, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def environment(server, tmp_path, logged_in):
    env = {name: value for name, value in os.environ.items() if name != "WANDB_MODE"}
    env |= {"WANDB_BASE_URL": server.url, "NETRC": str(tmp_path / "netrc")}
    if logged_in:
        (tmp_path / "netrc").write_text(
            f"machine {server.url.removeprefix('http://')} login user password {'a' * 40}\n"
        )
    return env


def fit(server, tmp_path, *args, logged_in):
    flags = ["--trainer.logger=true", "--pictures=1", "--out", tmp_path / "run"]
    return run_process("fit", *args, *flags, env=environment(server, tmp_path, logged_in), input="")


def test_without_a_login_the_run_is_offline(server, tiny_config, tmp_path):
    fit(server, tmp_path, "--config", tiny_config, "--trainer.max_steps=2", logged_in=False)
    assert server.requests == []
    (run,) = (tmp_path / "run/wandb").glob("offline-run-*")
    assert b"train/efl" in next(run.glob("*.wandb")).read_bytes()


@pytest.mark.parametrize("status", [401, 503])
def test_a_refusing_or_failing_server_leaves_the_run_offline(status, server, tiny_config, tmp_path):
    server.status = status
    result = fit(server, tmp_path, "--config", tiny_config, "--trainer.max_steps=1", logged_in=True)
    assert "logged offline" in result.stderr
    assert list((tmp_path / "run/wandb").glob("offline-run-*"))


def test_with_a_login_everything_goes_to_one_run(server, tiny_config, tmp_path):
    fit(server, tmp_path, "--config", tiny_config, "--trainer.max_steps=2", logged_in=True)
    fit(server, tmp_path, "--ckpt_path", tmp_path / "run/last.ckpt", "--trainer.max_steps=3", logged_in=True)

    streams = [(path, json.loads(body)) for path, body in server.requests if path.endswith("/file_stream")]
    assert len({path for path, _ in streams}) == 1
    lines = [
        line
        for _, body in streams
        for line in body.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
    ]
    rows = [json.loads(line) for line in lines]
    assert [row["trainer/global_step"] for row in rows if "train/loss" in row] == [0, 1, 2]
    terms = {f"train/{term}{part}" for term in TERM_WEIGHTS for part in ("", "_denoising")}
    assert terms | {"train/tables_per_second", "val/grits_con", "val/ap", "val/worst"} <= set().union(*rows)
    assert any(body.startswith(b"\x89PNG") for _, body in server.requests)

    queries = [json.loads(body) for path, body in server.requests if path == "/graphql"]
    config = json.loads([c for query in queries if (c := (query.get("variables") or {}).get("config"))][-1])
    assert config["model"]["value"]["init_args"]["efl_ratio"] == 3
    assert (config["data"]["value"]["batch_size"], config["trainer"]["value"]["max_steps"]) == (4, 3)
    assert config["seed_everything"]["value"] == 0


def test_make_sweep_runs_real_agents_side_by_side_and_the_values_reach_both_ranks(server, source, tmp_path):
    server.picks, server.has_sweep = [1, 0], threading.Event()
    (tmp_path / "probe.py").write_text(RANK_PROBE)
    env = environment(server, tmp_path, True) | {"PYTHONPATH": str(tmp_path), "WANDB_DIR": str(tmp_path)}
    small = (
        "--model.init=random --model.image_size=[64,64] --model.efl_ratio=50 --data.batch_size=2 --pictures=0 "
        f"--trainer.max_steps=1 --trainer.precision=32 --trainer.callbacks+=probe.Probe --out={tmp_path}/runs"
    )
    make = ["make", f"--old-file={sys.prefix}/.installed", f"VENV={sys.prefix}", "sweep", f"DATA={source}"]

    def start(*args):
        return subprocess.Popen([*make, "COUNT=1", *args], env=env, cwd=Path(__file__).parents[1])

    agents = [start(f"ARGS={small} --trainer.devices=2")]
    try:
        assert server.has_sweep.wait(60)
        agents.append(start(f"ARGS={small}", "ID=team/tsrlab/s1"))
        assert [agent.wait(300) for agent in agents] == [0, 0]
    finally:
        for agent in agents:
            agent.terminate()

    seen = {
        run.name: [path.read_text() for path in run.glob("rank*")] for run in (tmp_path / "runs").iterdir()
    }
    assert {name: set(said) for name, said in seen.items()} == {"run1": {"3 1"}, "run0": {"1 0"}}
    assert sorted(map(len, seen.values())) == [1, 2]

    queries = [
        json.loads(body).get("variables") or {} for path, body in server.requests if path == "/graphql"
    ]
    assert {query["name"] for query in queries if query.get("sweep") == "s1" and "name" in query} == set(seen)
    for run in seen:
        streams = [json.loads(body) for path, body in server.requests if path.endswith(f"{run}/file_stream")]
        summaries = [files for body in streams if (files := body.get("files", {}).get("wandb-summary.json"))]
        assert yaml.safe_load(server.sweep)["metric"]["name"] in json.loads(summaries[-1]["content"][-1])
