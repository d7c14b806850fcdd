"""Only runs that had the same tasks, model and budget may be compared. Unlike ones are told apart by a label."""

from collections import defaultdict
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from cosmo.arms import Replay
from cosmo.run.record import Record
from cosmo.run.settings import Run
from cosmo.store.files import digest
from cosmo.study.plan import TUNABLE

_FREE = {"benchmark", "start", "arm", "seed", "fold", "replay", "micro_batch", "save_every", "python"}
_FREE |= {"activation_checkpointing", "grpo"}
_OF_THE_MACHINE = {"device", "dtype"}  # arms are compared within a seed, so each seed may have had its own machine
_DEFAULTS = {field.name: field.default for field in (*fields(Run), *fields(Replay)) if field.default is not MISSING}


def label_unlike(records: dict[str, Record], variants: dict[str, str]) -> dict[str, str]:
    """Each run's variant, with the settings added in which the runs that share it differ."""
    # Each arm may have its own learning rate, but only one among the runs that are otherwise alike.
    labels = _told_apart(records, _told_apart(records, variants, tunable=False), tunable=True)
    for name, record in records.items():
        if record.settings.hold_out == 0:  # its rates must never pass for those on new tasks
            labels[name] = f"{labels[name]} (scored on training tasks)".strip()
    return labels


def _told_apart(records: dict[str, Record], variants: dict[str, str], tunable: bool) -> dict[str, str]:
    """By the settings that an arm may have for itself, or by all the others."""
    groups = defaultdict(list)
    for name, record in records.items():
        groups[record.about.experiment, record.about.setting, variants[name]].append(name)
    labelled = {}
    for names in groups.values():
        unset = {key: "default" for name in names for key in records[name].settings.grpo}
        conditions = {name: unset | _conditions(records[name]) for name in names}
        values = defaultdict(set)
        for name in names:
            for key, value in conditions[name].items():
                if (key in TUNABLE) == tunable:
                    values[key, _shared_by(key, records[name])].add(value)
        unlike = sorted({key for (key, _), seen in values.items() if len(seen) > 1})
        for name in names:
            labelled[name] = " ".join([*variants[name].split(), *(f"{key}={conditions[name][key]}" for key in unlike)])
    return labelled


def _shared_by(key: str, record: Record) -> str | int:
    """Which runs must agree with this one on a setting: those of its arm, those of its seed, or all."""
    if key in TUNABLE:
        return record.settings.arm
    return record.settings.seed if key in _OF_THE_MACHINE else ""


def _conditions(record: Record) -> dict[str, str]:
    """A folder may have moved between runs, so a file counts by its name."""
    settings: dict[str, Any] = _DEFAULTS | record.settings.model_dump() | record.settings.replay
    settings |= record.settings.grpo
    settings |= {key: Path(settings[key]).name for key in ("model", "ratings") if settings[key]}
    if settings["tasks"]:
        settings["tasks"] = f"{Path(settings['tasks']).name}#{record.provenance.data_checksum[:4]}"
    settings |= {key: digest(settings[key])[:4] if settings[key] else None for key in ("task_ids", "hold_out_ids")}
    return {key: str(value) for key, value in settings.items() if key not in _FREE}
