"""What an assistant remembers beside its weights, and the folders that it starts from and is saved in."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from cosmo.episode import Episode
from cosmo.errors import CosmoError, require
from cosmo.explore.assistant.night import Night
from cosmo.grading.grader import Grader
from cosmo.run.policy import Policy
from cosmo.run.settings import Evaluation
from cosmo.run.starts import TINY, load_policy
from cosmo.store.damage import writing_to
from cosmo.store.files import check_writable, read_json

FORMAT = 1
FILE = "assistant.json"
SECOND_THOUGHT = "second thought"  # the rating of a partner that the policy found itself
_KEPT = ("benchmark", "start", "model", "prompt_style", "max_new_tokens", "seed")


class Memory(BaseModel):
    """Its lists are replaced and never changed, so a shallow copy is a snapshot."""

    format: int = FORMAT
    settings: dict[str, Any] = {}  # those that its weights have grown used to
    night: Night | None = None
    dreams: int = 0
    rated: list[Episode] = []  # each one's `step` is the first dream to see it, and its `partner` its correction
    anchors: list[Episode] = []

    @property
    def waiting(self) -> list[Episode]:
        return [episode for episode in self.rated if episode.step > self.dreams]

    def add(self, new: list[Episode]) -> None:
        """The latest word on a program is the one that counts, and any word on a question ends its second thoughts."""
        overruled = {_key(one) for episode in new for one in (episode, episode.partner) if one}
        prompts = [episode.prompt_ids for episode in new]

        def is_outdated(partner: Episode) -> bool:
            is_own = partner.extra.get("rating") == SECOND_THOUGHT
            return _key(partner) in overruled or (is_own and partner.prompt_ids in prompts)

        older = [episode for episode in self.rated if _key(episode) not in overruled]
        older = [replace(one, partner=None) if one.partner and is_outdated(one.partner) else one for one in older]
        self.rated = older + new


def _key(episode: Episode) -> tuple[tuple[int, ...], str]:
    return tuple(episode.prompt_ids), episode.extra["program"]


def open_policy(model: str | Path | None, grader: Grader, given: dict[str, Any]) -> tuple[Policy, Memory]:
    """`model` is what `Assistant` takes, and `given` are fields of `Evaluation`."""
    folder = Path(model or "").expanduser()
    remembered = _read(folder) if model and (folder / FILE).exists() else Memory()
    if not model:
        settings: dict[str, Any] = {"benchmark": "miniworld"}
    elif remembered.settings:
        settings = remembered.settings | {"weights": folder}
    elif _is_tiny(folder) or _is_tiny(folder / "model"):
        settings = {"benchmark": "miniworld", "weights": folder}
    else:  # a base model gets a new adapter. `Evaluation` tells it from an adapter's folder, or a run's.
        settings = {"model": str(folder.resolve()) if folder.exists() else folder.as_posix()}
    chosen = Evaluation(**settings | given)
    with torch.random.fork_rng(devices=[]):  # a new adapter seeds the generator, which here is the user's
        policy = load_policy(chosen, grader, trainable=True)
    policy.model.eval()  # dropout would make noise of every probability
    remembered.settings = {name: getattr(chosen, name) for name in _KEPT}
    return policy, remembered


def _is_tiny(folder: Path) -> bool:
    return (folder / "config.json").exists() and TINY.items() <= read_json(folder / "config.json").items()


def _read(folder: Path) -> Memory:
    path = folder / FILE
    try:
        stored = read_json(path)
        if stored["format"] > FORMAT:
            raise CosmoError(f"{path} has format {stored['format']}, from a later release. Upgrade the kit.")
        return Memory.model_validate(stored)
    except (ValueError, KeyError, TypeError):
        raise CosmoError(f"{path} is damaged. Without that file the weights still open, with no ratings.") from None


def write(memory: Memory, policy: Policy, folder: Path) -> None:
    """Everything is written aside first, so a full disk leaves an earlier save whole."""
    check_writable(folder / FILE)
    is_ours = (folder / FILE).exists() or not any(folder.glob("[!.]*"))
    require(is_ours, f"{folder} holds other files, and no saved assistant. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with writing_to(folder), tempfile.TemporaryDirectory(prefix=".draft", dir=folder) as name:
        draft = Path(name)
        policy.save(draft)
        (draft / FILE).write_text(memory.model_dump_json(), encoding="utf-8")
        for old in set(folder.glob("*config.json")) - {folder / path.name for path in draft.iterdir()}:
            raise CosmoError(f"{folder} holds an assistant of another kind, with {old.name}. Choose a new folder.")
        for path in list(draft.iterdir()):
            path.replace(folder / path.name)
