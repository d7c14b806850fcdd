"""Whole runs: across two CPU processes, with the settings that are there for GPUs, and with unscored programs."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pins
import pytest
import torch
import toy

from cosmo import CosmoConfig
from cosmo.outcomes import Verdict
from cosmo.run import measures
from cosmo.run.policy import Attempt
from cosmo.run.record import Record
from cosmo.run.reward import Reward
from cosmo.run.settings import Run
from cosmo.run.starts import load_policy
from cosmo.run.train import train
from cosmo.store.records import read_records
from cosmo.tasks.benchmark import Benchmark

SMALL = {"benchmark": "miniworld", "max_level": 1, "task_count": 2, "steps": 1, "prompts_per_step": 8, "repairs": 0}
SMALL |= {"max_new_tokens": 40}


@pytest.fixture(autouse=True)
def fixed_start(tmp_path, monkeypatch):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path / "cache"))
    pins.use_fixed_start(tmp_path / "cache")


def launch(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # `--multi_gpu` is accelerate's way to start several processes without MPI. With no GPU they run on the CPU.
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    command += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port), *map(str, arguments)]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-4000:]


def test_two_processes_keep_in_step_and_make_one_run(tmp_path):
    launch(Path(__file__).with_name("two_processes.py"), tmp_path)
    untrained = toy.weights(toy.trainer(tmp_path))
    for name in ("cosmocore-True", "success-False"):
        first, second = (torch.load(tmp_path / f"{name}-{rank}.pt") for rank in (0, 1))
        assert first["buffer"] != second["buffer"] and bool(second["buffer"]) == (name == "cosmocore-True")
        assert torch.equal(first["weights"], second["weights"]) and not torch.equal(first["weights"], untrained)
        assert torch.equal(first["resumed"], first["weights"])
    (run,) = (tmp_path / "runs").iterdir()
    episodes = [record.fields for record in read_records(run / "episodes.jsonl.gz")]
    assert len(episodes) == Record.read(run).counts.executions == 3 * 16 * 2
    assert {episode["process"] for episode in episodes} == {0, 1}


def test_a_trainer_takes_one_of_several_gpus_and_the_tiny_policy_none(tmp_path, monkeypatch):
    def with_two_gpus(**options):
        """What transformers finds where two are in sight, which TRL refuses."""
        config = CosmoConfig(**options)
        config._n_gpu = 2
        return config

    assert toy.trained(tmp_path, config=with_two_gpus, max_steps=1).buffer.offered == 8
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    devices = [Run(dtype="float32", **given).compute.device for given in (SMALL, {}, {"device": "cpu"})]
    assert devices == ["cpu", "cuda", "cpu"]


def test_a_program_that_no_engine_can_run_is_neither_a_pass_nor_a_failure(grader):
    policy = load_policy(Run(**SMALL), grader)
    task, texts = Benchmark(policy.settings).get("miniworld/test/31"), ["result = trips.rdd.toDF()", "result = 1"]
    policy.prompter.text = lambda ids: texts[ids[0]]
    assert Reward([task], grader, policy.prompter)([task.task_id] * 2, [[0], [1]], lambda *_: None) == [None, 0.0]
    attempts = [Attempt("t", "", "", Verdict(outcome), -1, 1) for outcome in ("unscored", "passed", "no_code")]
    assert measures.summarise(attempts).hallucination_rate == measures.pass_rate(attempts) == 0.5
    assert [failure.outcome for failure in measures.first_failures(attempts)] == ["no_code"]


def test_activation_checkpointing_changes_no_result(grader, tmp_path):
    plain, saving = (
        train(Run(**SMALL, activation_checkpointing=on), tmp_path / str(on), grader) for on in (False, True)
    )
    norms = [[record.fields["grad_norm"] for record in read_records(run / "metrics.jsonl")] for run in (plain, saving)]
    assert plain.name == saving.name and norms[0] == pytest.approx(norms[1], rel=1e-3) and norms[0][0] > 0
