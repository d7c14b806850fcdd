"""TRL would report each trainer to the Hub. Here its reports go into a queue that nothing sends."""

import queue

import pins
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _telemetry

from cosmo.explore.course import Classroom
from cosmo.run.settings import Run
from cosmo.run.train import train


@pytest.fixture
def reports(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(_telemetry, "_start_telemetry_thread", lambda: None)
    monkeypatch.setattr(_telemetry, "_TELEMETRY_QUEUE", unsent := queue.Queue())
    return unsent


def test_a_run_reports_nothing(reports, grader, tmp_path, monkeypatch):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path))
    pins.use_fixed_start(tmp_path)
    train(Run(benchmark="miniworld", max_level=1, task_count=2, steps=1, max_new_tokens=8, repairs=0), tmp_path, grader)
    assert reports.empty()


def test_a_lesson_reports_nothing(reports):
    room = Classroom(2)
    with room.grader:
        room.train("grpo", steps=1)
    assert reports.empty()
