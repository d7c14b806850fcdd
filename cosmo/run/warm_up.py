"""Teaching a policy a benchmark's kind of program by example, until it passes often enough for RL to begin."""

import sys
from itertools import islice
from statistics import fmean

import torch
from torch.optim.lr_scheduler import ChainedScheduler, LinearLR
from tqdm import tqdm

from cosmo.grading.grader import Grader
from cosmo.model.packed import token_logps
from cosmo.run.policy import Policy
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.policies import Recipe

HOPELESS_LOSS = 0.25  # above this nearly every program fails, so a check would be wasted


def warm_up(policy: Policy, recipe: Recipe, grader: Grader) -> list[dict[str, float]]:
    """The policy's settings must choose the tuning tasks. Returns the failure rate at each check."""
    model, tokenizer, settings = policy.model, policy.tokenizer, policy.settings
    benchmark = Benchmark(settings)
    corpus = benchmark.examples(settings, policy.prompter)
    tuning = benchmark.select(settings, grader).tasks
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, recipe.learning_rate, betas=(0.9, 0.98), fused=True)
    schedules = [LinearLR(optimizer, 0.1, total_iters=recipe.check_every // 2)]
    if recipe.anneals:
        schedules.append(LinearLR(optimizer, 1.0, 0.0, total_iters=recipe.most_steps))
    schedule = ChainedScheduler(schedules)
    history = []
    title = f"teaching the {settings.start} start by example (only once)"
    total = recipe.most_steps if recipe.anneals else None  # the others stop once enough programs pass
    stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr  # a notebook paints stderr red, as an error
    with tqdm(desc=title, total=total, unit=" steps", mininterval=2, file=stream) as bar:
        for step in range(1, recipe.most_steps + 1):
            bar.update()
            prompts, programs = zip(*islice(corpus, recipe.rows), strict=True)
            logps, _ = token_logps(
                model, tokenizer(list(prompts))["input_ids"], policy.prompter.answers(list(programs))
            )
            loss = -logps.mean()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            if step % recipe.check_every or (loss >= HOPELESS_LOSS and step < recipe.most_steps):
                continue
            rate = fmean(not attempt.verdict.passed for attempt in policy.attempt(tuning, grader, seed=step))
            history.append({"step": step, "loss": loss.item(), "failure_rate": rate})
            bar.set_postfix_str(f"{1 - rate:.0%} pass", refresh=False)
            if rate <= recipe.failure_rate:
                break
        bar.total = bar.n
    return history
