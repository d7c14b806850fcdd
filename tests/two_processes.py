"""Run under `accelerate launch`. Only the first process's prompts can earn a reward, so the buffers differ."""

import sys
from pathlib import Path

import torch
import toy

from cosmo.run.train import join_processes
from cosmo.tools.cli import main

folder = Path(sys.argv[1])
join_processes("cpu")
assert torch.distributed.group.WORLD._get_backend(torch.device("cpu")).options._timeout.days > 0


def reward(completions, **_):
    return toy.has_a(completions) if torch.distributed.get_rank() == 0 else [0.0] * len(completions)


def rating_in_the_first(completions, log_extra, **_):
    """The second process has no rating of its own, and must take the same lessons."""
    is_first = torch.distributed.get_rank() == 0
    log_extra("rating", [-1 if is_first and row == 0 else None for row in range(len(completions))])
    return reward(completions)


ratings = {"ratings": [{"prompt": "a", "completion": "fed", "rating": 1}]}
rated = toy.trained(folder / "rated", reward=rating_in_the_first, extra=ratings, ddp_find_unused_parameters=False)
rated.accelerator.wait_for_everyone()
assert set(rated.inspect.episodes()["process"]) == {0, 1} and rated.inspect.ratings()["log_ratio"].item() > 0
first, second = rated.accelerator.gather(toy.weights(rated)[None])
assert rated.teacher.logged and torch.equal(first, second)

for arm, fast in (("cosmocore", True), ("success", False)):
    options = {
        "arm": arm,
        "fast_paths": fast,
        "save_strategy": "steps",
        "save_steps": 2,
        "ddp_find_unused_parameters": False,
    }
    whole = toy.trained(folder / arm, reward=reward, dataset=toy.prompts(*"abcdef" * 3), **options)
    whole.accelerator.wait_for_everyone()
    resumed = toy.trainer(folder / arm, reward=reward, dataset=toy.prompts(*"abcdef" * 3), **options)
    resumed.train(resume_from_checkpoint=str(folder / arm / "checkpoint-2"))
    whole.accelerator.wait_for_everyone()
    assert resumed.inspect.episodes().equals(whole.inspect.episodes()) and whole.night_steps_taken
    buffer = [episode.completion_ids for episode in whole.buffer.episodes]
    saved = {"weights": toy.weights(whole), "resumed": toy.weights(resumed), "buffer": buffer}
    torch.save(saved, folder / f"{arm}-{fast}-{whole.accelerator.process_index}.pt")

sizes = "--max-level 1 --task-count 4 --steps 3 --save-every 2 --repairs 1 --max-new-tokens 40 --micro-batch 16"
main(["train", "--benchmark", "miniworld", *sizes.split(), "--prompts-per-step", "4", "--out", str(folder)])
