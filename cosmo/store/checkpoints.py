"""What `CosmoTrainer` adds to one of TRL's checkpoints: a file for each process."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from cosmo.store.damage import damage
from cosmo.store.files import atomic

if TYPE_CHECKING:
    from cosmo.trainer import CosmoTrainer

FORMAT = 1


def save(trainer: "CosmoTrainer", checkpoint: Path) -> None:
    state = {
        "format": FORMAT,
        "buffer": trainer.buffer.state_dict(),
        "tagger": trainer.tagger.state_dict(),
        "reward_range": trainer.scale.seen,
        "values": trainer.scale.values.by_task if trainer.scale.values else None,
        "night_steps_taken": trainer.night_steps_taken,
        "night_steps_due": trainer.night_steps_due,
        "log_id": trainer.inspect.log_id,
        "lower_outputs": trainer.engine.lower.state_dict(),
        "memory": trainer.memory.state_dict() if trainer.arm.memory else None,
        "ratings": trainer.teacher.state_dict(),
    }
    with atomic(_path(trainer, checkpoint)) as draft:
        torch.save(state, draft)


def check(trainer: "CosmoTrainer", checkpoint: Path) -> None:
    """Without these files transformers resumes all the same, and ends with other weights than an unbroken run."""
    elsewhere = trainer.args.save_only_model or trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled
    problem = damage(checkpoint, [] if elsewhere else ["optimizer.pt", "scheduler.pt", "rng_state*.pth"])
    if problem:
        raise ValueError(f"{problem}. Resume from an earlier checkpoint, or start again.")


def load(trainer: "CosmoTrainer", checkpoint: Path) -> None:
    path = _path(trainer, checkpoint)
    if not path.exists():
        raise ValueError(f"{path} is missing: CosmoTrainer did not write this checkpoint, or had fewer processes.")
    state = torch.load(path, weights_only=True)
    if state["format"] > FORMAT:
        raise ValueError(f"{path} has format {state['format']}, from a later release. Upgrade the kit.")
    learner = "group" if state.get("values") is None else "value"
    if learner != trainer.args.learner:  # the buffer's advantages are that learner's
        raise ValueError(f"The checkpoint was made with learner={learner!r}; resume with that.")
    if trainer.scale.values:
        trainer.scale.values.by_task = state["values"]
    trainer.buffer.load_state_dict(state["buffer"])
    trainer.tagger.load_state_dict(state["tagger"])
    trainer.scale.seen = list(filter(math.isfinite, state["reward_range"]))
    trainer.night_steps_taken = state["night_steps_taken"]
    # Earlier releases stored less than what follows.
    trainer.night_steps_due = state.get("night_steps_due", 0)
    trainer.inspect.log_id = state.get("log_id", "")
    trainer.engine.lower.load_state_dict(state.get("lower_outputs", {}))
    if trainer.arm.memory:
        trainer.memory.load_state_dict(state.get("memory") or {})
    if "ratings" in state:
        trainer.teacher.load_state_dict(state["ratings"])


def _path(trainer: "CosmoTrainer", checkpoint: Path) -> Path:
    return checkpoint / f"cosmo_state_{trainer.accelerator.process_index}.pt"
