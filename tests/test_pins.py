"""Every arm gives what it gave in release 0.1."""

import json
from pathlib import Path

import pins
import pytest

PINNED = json.loads((Path(__file__).parent / "data" / "pins.json").read_text())


@pytest.mark.parametrize("case", PINNED["toy"])
def test_a_toy_model_writes_replays_and_learns_the_same(tmp_path, case):
    arm, seed, fast = case.split()
    expected = PINNED["toy"][case]
    found = pins.toy_run(tmp_path, arm, int(seed), fast == "True")
    assert found == expected | {"moved": pytest.approx(expected["moved"], abs=1e-3)}


@pytest.mark.parametrize("arm", PINNED["whole"])
def test_a_whole_run_has_the_same_name_episodes_and_scores(tmp_path_factory, monkeypatch, grader, arm):
    folder = tmp_path_factory.getbasetemp() / "pins"  # the arms share what is measured of their start
    monkeypatch.setenv("COSMO_CACHE_DIR", str(folder))
    pins.use_fixed_start(folder)
    assert pins.whole_run(folder, arm, grader) == PINNED["whole"][arm]
