"""The policy that an assistant starts from."""

from pathlib import Path
from typing import Any

import torch

from cosmo.errors import require
from cosmo.explore.assistant import memory
from cosmo.explore.assistant.memory import Memory
from cosmo.explore.ready_made import load_start
from cosmo.grading.grader import Grader
from cosmo.run import starts
from cosmo.run.policy import Policy
from cosmo.run.record import RECORD, Record
from cosmo.run.settings import Evaluation
from cosmo.store.files import read_json

_KEPT = ("benchmark", "start", "model", "prompt_style", "max_new_tokens", "seed")


def open_policy(model: str | Path | None, grader: Grader, given: dict[str, Any]) -> tuple[Policy, Memory]:
    """`model` is what `Assistant` takes, and `given` are fields of `Evaluation`."""
    folder = Path(model or "").expanduser()
    weights, remembered = None, Memory()
    if not model:
        settings: dict[str, Any] = {"benchmark": "miniworld"}
    elif (folder / memory.FILE).exists():
        weights, remembered = folder, memory.read(folder)
        settings = remembered.settings
    else:
        weights, settings = _weights_and_settings(folder / "model" if (folder / RECORD).exists() else folder)
    chosen = Evaluation(**settings | given)
    with torch.random.fork_rng(devices=[]):  # a new adapter seeds the generator, which here is the user's
        if weights:
            policy = starts.load_trained(chosen, weights, trainable=True)
        else:
            policy = load_start(chosen, grader, trainable=True)
    policy.model.eval()  # dropout would make noise of every probability
    remembered.settings = {name: getattr(chosen, name) for name in _KEPT}
    return policy, remembered


def _weights_and_settings(folder: Path) -> tuple[Path | None, dict[str, Any]]:
    """A base model has no trained weights, and gets a new adapter."""
    if not folder.exists():
        return None, {"model": folder.as_posix()}
    if (folder / "adapter_config.json").exists():
        return folder, {"model": read_json(folder / "adapter_config.json")["base_model_name_or_path"]}
    require((folder / "config.json").exists(), f"{folder} holds no model, no adapter and no saved assistant.")
    if not starts.TINY.items() <= read_json(folder / "config.json").items():
        return None, {"model": str(folder.resolve())}
    run = folder.resolve().parent
    start = Record.read(run).settings.start if (run / RECORD).exists() else None
    return folder, {"benchmark": "miniworld", "start": start}
