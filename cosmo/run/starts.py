"""The policy that a run starts from. On Mini-World the kit warms it up on generated pipelines, and caches it."""

import shutil
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import transformers
from filelock import FileLock
from tqdm import tqdm
from transformers import LlamaConfig, LlamaForCausalLM

from cosmo.errors import CosmoError
from cosmo.grading.grader import Grader
from cosmo.host.hub import model_folder, model_revision
from cosmo.model import batches
from cosmo.model.attention import fits
from cosmo.model.loading import add_adapter, load_adapter, load_model, load_tokenizer
from cosmo.model.packed import token_logps
from cosmo.run.policy import Policy
from cosmo.run.settings import REVISION, Evaluation
from cosmo.store.files import cache_dir, digest, write_json
from cosmo.tasks.miniworld.corpus import examples, make_tokenizer
from cosmo.tasks.miniworld.generator import make_tasks


@dataclass(frozen=True)
class Recipe:
    """Warm-up stops at the first check where no more than `failure_rate` of samples on the tuning tasks fail."""

    learning_rate: float
    rows: int
    check_every: int
    check_tasks: int
    most_steps: int
    failure_rate: float


RECIPES = {
    "undertrained": Recipe(2e-3, 32, 50, 240, 2000, 0.62),
    "misled": Recipe(2e-3, 32, 50, 240, 2000, 0.62),
    "pretrained": Recipe(1e-3, 8, 15, 48, 150, 0.70),
}
TINY = {"hidden_size": 96, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}


def load_policy(settings: Evaluation, grader: Grader, trainable: bool = False) -> Policy:
    """A pretrained model that is `trainable` comes with a LoRA adapter."""
    if settings.tiny:
        folder = warm_start(settings, grader)
        return Policy(load_model(folder), load_tokenizer(folder), settings)
    assert settings.model
    base = model_folder(settings.model)
    if settings.benchmark == "miniworld":
        adapter = warm_start(settings, grader)
        model = load_adapter(load_model(base, settings), adapter, trainable)
    else:
        model = load_model(base, settings)
        model = add_adapter(model, settings, settings.seed, settings.model) if trainable else model
    return Policy(model, load_tokenizer(base), settings)


def load_trained(settings: Evaluation, weights: Path) -> Policy:
    """The policy in a finished run's `model` folder: the tiny model itself, or an adapter for `settings.model`."""
    if not (weights / ("adapter_config.json" if settings.model else "config.json")).is_file():
        raise CosmoError(
            f"{weights} holds no {'adapter' if settings.model else 'tiny policy'}: give a run's `model` folder."
        )
    if not settings.model:
        return Policy(load_model(weights), load_tokenizer(weights), settings)
    base = model_folder(settings.model)
    return Policy(load_adapter(load_model(base, settings), weights), load_tokenizer(base), settings)


def warm_start(settings: Evaluation, grader: Grader) -> Path:
    """The folder of a Mini-World start, made first if need be. Every arm shares it."""
    assert settings.start
    recipe = RECIPES[settings.start]
    model = [model_revision(settings.model), settings.lora_rank, settings.prompt_style] if settings.model else TINY
    seed = settings.seed if settings.own_start else 0
    key = digest([REVISION, vars(recipe), model, settings.max_level, seed])
    folder = cache_dir("starts") / f"{settings.start}-{key[:12]}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            same_for_all = {
                name: getattr(settings, name)
                for name in ("benchmark", "start", "model", "max_level", "lora_rank", "prompt_style")
            }
            policy = _blank_policy(Evaluation(**same_for_all, max_new_tokens=128, seed=seed))
            history = _warm_up(policy, recipe, grader)
            policy.model.save_pretrained(draft)
            policy.tokenizer.save_pretrained(draft)
            write_json(draft / "warm_up.json", history)
            draft.rename(folder)
    return folder


def _blank_policy(settings: Evaluation) -> Policy:
    if settings.model:
        base = model_folder(settings.model)
        return Policy(
            add_adapter(load_model(base, settings), settings, settings.seed, settings.model),
            load_tokenizer(base),
            settings,
        )
    transformers.logging.disable_progress_bar()
    tokenizer = make_tokenizer()
    ids = {"bos_token_id": None, "pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(settings.seed)
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=512, initializer_range=0.05, **TINY, **ids)
    return Policy(LlamaForCausalLM(config), tokenizer, settings)


def _warm_up(policy: Policy, recipe: Recipe, grader: Grader) -> list[dict[str, float]]:
    model, tokenizer, settings = policy.model, policy.tokenizer, policy.settings
    corpus = examples(seed=settings.seed + 1, max_level=settings.max_level, misled=settings.start == "misled")
    tuning = make_tasks("tune", recipe.check_tasks, settings.max_level)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, recipe.learning_rate, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=recipe.check_every // 2)
    end = [tokenizer.eos_token_id] if settings.tiny else tokenizer("\n", add_special_tokens=False)["input_ids"]
    history = []
    bar = tqdm(
        range(1, recipe.most_steps + 1), f"warming up the {settings.start} start (once; stops early)", mininterval=2
    )
    for step in bar:
        rows = list(islice(corpus, recipe.rows))
        prompts = tokenizer([policy.prompter.pipeline_prompt(pipeline, bug) for pipeline, bug, _ in rows])["input_ids"]
        programs = tokenizer([program for *_, program in rows], add_special_tokens=False)["input_ids"]
        loss = _loss(model, prompts, [program + end for program in programs])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % recipe.check_every == 0 and (loss < 0.25 or step == recipe.most_steps):  # above that, nearly all fail
            rate = sum(not attempt.verdict.passed for attempt in policy.attempt(tuning, grader, seed=step)) / len(
                tuning
            )
            history.append({"step": step, "loss": loss.item(), "failure_rate": rate})
            bar.set_postfix(failing=f"{rate:.0%}", refresh=False)
            if rate <= recipe.failure_rate:
                break
    bar.close()
    return history


def _loss(model: Any, prompts: list[list[int]], programs: list[list[int]]) -> torch.Tensor:
    if fits(model):
        return -token_logps(model, prompts, programs)[0].mean()
    inputs = batches.pad([prompt + program for prompt, program in zip(prompts, programs, strict=True)], 0)
    labels = batches.pad(
        [[-100] * len(prompt) + program for prompt, program in zip(prompts, programs, strict=True)], -100
    )
    return model(input_ids=inputs.to(model.device), labels=labels.to(model.device)).loss
