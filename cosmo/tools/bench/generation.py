"""Sampling HumanEval programs, against `transformers`' `generate`."""

import time
from collections.abc import Iterator
from typing import Any

import torch

from cosmo.grading.grader import Grader
from cosmo.model import sampler
from cosmo.run.policy import Policy
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy
from cosmo.tools.bench.common import Detail, Race, humaneval, must

PROMPTS, SAMPLES, NEW_TOKENS = 8, 8, 128


def measure() -> Iterator[Race | Detail]:
    with Grader() as grader:
        policy = load_policy(Evaluation(), grader)
        prompts = sorted((policy.prompter.prompt(task) for task in humaneval(grader, PROMPTS)), key=len)
    must(_ours(policy, prompts, 0) == _stock(policy, prompts, do_sample=False), "the greedy outputs differ")

    sampling = {"do_sample": True, "top_k": 0, "num_return_sequences": SAMPLES}
    sides = {
        "ours": lambda: _ours(policy, [prompt for prompt in prompts for _ in range(SAMPLES)], 1),
        "peer": lambda: _stock(policy, prompts, **sampling),
    }
    speeds = []
    for side, generate in sides.items():
        started, texts = time.perf_counter(), generate()
        speeds.append(len(texts) / (time.perf_counter() - started))
        yield Detail(f"generate: mean sample, {side}", sum(map(len, texts)) / len(texts), "characters")
    yield Race("generate", speeds[0], speeds[1], "samples/s")


def _ours(policy: Policy, prompts: list[str], temperature: float) -> list[str]:
    done = sampler.sample(
        policy.model, policy.tokenizer, prompts, NEW_TOKENS, temperature, policy.prompter.stop_strings
    )
    return [policy.prompter.text(completion.ids) for completion in done]


def _stock(policy: Policy, prompts: list[str], **options: Any) -> list[str]:
    """In one batch, which was faster than batches of 16 rows."""
    torch.manual_seed(0)
    stops = {"stop_strings": list(policy.prompter.stop_strings), "tokenizer": policy.tokenizer}
    batch = policy.tokenizer(prompts, padding=True, return_tensors="pt").to(policy.model.device)
    ids = policy.model.generate(**batch, max_new_tokens=NEW_TOKENS, **stops, **options)
    return [policy.prompter.text(row) for row in ids[:, batch["input_ids"].shape[1] :].tolist()]
