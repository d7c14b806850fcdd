"""Saved weights to start from: an adapter's folder, a run's folder, or its `model` folder. Nothing here needs torch."""

import re
from collections.abc import Iterable
from pathlib import Path

from cosmo.errors import require
from cosmo.run.record import RECORD, Record, is_finished
from cosmo.store.damage import damage
from cosmo.store.files import read_json
from cosmo.store.records import read_records
from cosmo.tasks.finishing import parse_id

ADAPTER, WHOLE = "adapter_config.json", "config.json"  # the file that each kind of folder has


def holds_trained_weights(folder: Path, trains_whole: bool) -> bool:
    """Whether a folder that is given as a model is really an adapter's, or a run's.

    A run's whole model counts only on a benchmark that trains such models. On any other it is a model like the rest.
    """
    if (folder / WHOLE).is_file():
        return trains_whole and folder.name == "model" and (folder.parent / RECORD).is_file()
    return (folder / ADAPTER).is_file() or (folder / RECORD).is_file()


def find_weights(given: Path) -> Path:
    """The folder that holds the files themselves, once they are known to be whole."""
    folder = Path(given).expanduser()
    require(folder.is_dir(), f"{folder} is not a folder. Weights are an adapter's folder, or a finished run's.")
    if (folder / "model").is_dir():
        folder = folder / "model"
    require(
        (folder / ADAPTER).is_file() or (folder / WHOLE).is_file(),
        f"{folder} holds no weights. Give an adapter's folder, or that of one finished run, as in runs/<name>.",
    )
    problem = damage(folder, ["*model.*"])
    require(not problem, f"{problem}. Copy it again, or delete its run's folder to train it again.")
    return folder


def run_that_made(folder: Path) -> Record | None:
    return Record.read(folder.parent) if folder.name == "model" and is_finished(folder.parent) else None


def base_model(adapter: Path) -> str:
    """The model that an adapter was trained on."""
    name = read_json(adapter / ADAPTER).get("base_model_name_or_path")
    require(name, f"The adapter in {adapter} does not name its model. Give both: --model NAME --weights {adapter}")
    return name


def adapter_shape(adapter: Path) -> dict[str, int | None]:
    """The settings that would make an adapter like this one."""
    from safetensors import safe_open

    config, file = read_json(adapter / ADAPTER), adapter / "adapter_model.safetensors"
    require("r" in config and file.is_file(), f"{adapter} must hold a LoRA adapter, saved as {file.name}.")
    layers = set(re.findall(r"\.(\d+)\.", " ".join(safe_open(file, "numpy").keys())))
    return {
        "lora_rank": config["r"],
        "trained_layers": len(layers) if layers and config.get("exclude_modules") else None,
    }


def note_on_seen_tasks(folder: Path | None, task_ids: Iterable[str]) -> str:
    """Another fold or seed may hold out what the weights were trained on. Their run's log tells, if it is at hand."""
    log = folder.parent / "episodes.jsonl.gz" if folder else None
    if not (log and log.is_file()):
        return ""
    trained_on = {parse_id(record.task_id)[0] for record in read_records(log)}
    seen = [parse_id(task_id)[0] in trained_on for task_id in task_ids]
    if not any(seen):
        return ""
    return f"Warning: the saved weights were trained on {sum(seen)} of the {len(seen)} tasks that are scored here."
