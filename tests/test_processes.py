"""One run across two CPU processes, and the settings that are there for GPUs."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import toy

from cosmo.run.record import Record
from cosmo.run.settings import Run
from cosmo.run.setup import trainer_config
from cosmo.run.train import train
from cosmo.store.records import read_records

SMALL = {"benchmark": "miniworld", "max_level": 1, "task_count": 2, "steps": 1, "prompts_per_step": 8, "repairs": 0}


def launch(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # `--multi_gpu` is accelerate's way to start several processes without MPI. With no GPU they run on the CPU.
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    command += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port), *map(str, arguments)]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-4000:]


def test_processes_whose_buffers_differ_end_with_equal_weights(tmp_path):
    launch(Path(__file__).with_name("two_processes.py"), tmp_path)
    untrained = toy.weights(toy.trainer(tmp_path))
    for name in ("cosmocore-True", "success-True", "success-False"):
        first, second = (torch.load(tmp_path / f"{name}-{rank}.pt") for rank in (0, 1))
        assert first["buffer"] != second["buffer"] and bool(second["buffer"]) == (name == "cosmocore-True")
        assert torch.equal(first["weights"], second["weights"]) and not torch.equal(first["weights"], untrained)
        assert torch.equal(first["resumed"], first["weights"])


def test_cosmo_train_makes_one_run_of_both_processes(tmp_path):
    small = (
        "--max-level",
        1,
        "--task-count",
        8,
        "--steps",
        3,
        "--save-every",
        2,
        "--repairs",
        1,
        "--max-new-tokens",
        40,
    )
    launch("-m", "cosmo", "train", "--benchmark", "miniworld", *small, "--out", tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    episodes = [record.fields for record in read_records(run / "episodes.jsonl.gz")]
    assert len(episodes) == Record.read(run).counts.executions == 3 * 16 * 2
    assert {episode["process"] for episode in episodes} == {0, 1}


def test_a_run_takes_one_of_several_gpus_and_the_tiny_policy_none(grader, tmp_path, monkeypatch):
    """What transformers finds where two are in sight, which TRL refuses."""

    def with_two_gpus(*arguments):
        config = trainer_config(*arguments)
        config._n_gpu = 2
        return config

    monkeypatch.setattr("cosmo.run.setup.trainer_config", with_two_gpus)
    assert Record.read(train(Run(**SMALL), tmp_path, grader)).counts.optimizer_steps == 4
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    devices = [Run(dtype="float32", **given).compute.device for given in (SMALL, {}, {"device": "cpu"})]
    assert devices == ["cpu", "cuda", "cpu"]


def test_activation_checkpointing_changes_no_result(grader, tmp_path):
    plain, saving = (
        train(Run(**SMALL, activation_checkpointing=on), tmp_path / str(on), grader) for on in (False, True)
    )
    norms = [[record.fields["grad_norm"] for record in read_records(run / "metrics.jsonl")] for run in (plain, saving)]
    assert plain.name == saving.name and norms[0] == pytest.approx(norms[1], rel=1e-3) and norms[0][0] > 0
