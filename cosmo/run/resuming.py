"""Choosing the checkpoint to go on from. A run that resumes must end as an unbroken one does, or begin again."""

import shutil
from pathlib import Path

from cosmo.store.damage import damage, tell
from cosmo.store.files import read_json

MARK = "journal.json"  # written last, with the length of each journal at that step
_NEEDED = ("*model.safetensors", "optimizer.pt", "scheduler.pt", "trainer_state.json")


def last_checkpoint(work: Path) -> Path | None:
    marked = [mark.parent for mark in work.glob(f"checkpoint-*/{MARK}")]
    return max(marked, key=step_of, default=None)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.partition("-")[2])


def drop_damaged(work: Path, processes: int, start_checksum: str) -> None:
    """Afterwards the last checkpoint, if there is one, is whole. The steps since then are simply taken again."""
    while True:
        checkpoint = last_checkpoint(work)
        problem = _problem(checkpoint, processes, start_checksum) if checkpoint else ""
        if not (checkpoint and problem):
            return
        shutil.rmtree(checkpoint)
        earlier = last_checkpoint(work)
        tell(problem, f"Trying {earlier.name}." if earlier else "The run starts again from its beginning.")


def _problem(checkpoint: Path, processes: int, start_checksum: str) -> str:
    needed = [*_NEEDED, *(f"cosmo_state_{rank}.pt" for rank in range(processes))]
    needed += [f"rng_state_{rank}.pth" for rank in range(processes)] if processes > 1 else ["rng_state.pth"]
    problem = damage(checkpoint, needed)
    if problem:
        return problem
    mark = read_json(checkpoint / MARK)
    if mark.get("start", start_checksum) != start_checksum:
        return f"{checkpoint} comes from other starting weights"
    for name, size in mark["sizes"].items():
        journal = checkpoint.parent / name
        if not journal.is_file() or journal.stat().st_size < size:
            return f"{journal} is missing or cut short"
    return ""
