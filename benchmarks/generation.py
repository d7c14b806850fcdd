"""Sampling HumanEval programs, against `transformers`' `generate` and against llama.cpp."""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from benchmarks import arithmetic, llama_cpp
from benchmarks.common import Detail, Race, humaneval, must
from cosmo.grading.grader import Grader
from cosmo.model import frozen, sampler
from cosmo.model.stock import stopping
from cosmo.run.policy import Policy
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy

PROMPTS, SAMPLES, NEW_TOKENS = 8, 8, 128
TRIAL_TOKENS = 8  # in the short trials that choose a peer's settings
TRIAL_ROWS = 32  # from this many, llama.cpp hands its products to BLAS, as it does for most of the real work
CHECK_PROMPTS, CHECK_TOKENS = 3, 24  # in the check that both sides write the same greedy text
#: For each of llama.cpp's choices, the flags to try. Its BLAS device takes the large products unless it is left out.
LLAMA_CHOICES = (
    ("", "--device none"),
    ("--flash-attn off", "--flash-attn on"),
    ("--no-kv-unified", "--kv-unified"),
)


@dataclass(frozen=True)
class Timed:
    seconds: float
    texts: list[str]


def measure() -> Iterator[Race | Detail]:
    policies, prompts = _load()
    exact, few = policies["float32"], prompts[:CHECK_PROMPTS]
    same = _ours(exact, few, 1, CHECK_TOKENS, 0) == _stock(exact, few, CHECK_TOKENS, do_sample=False)
    must(same, "the greedy outputs differ")

    sampling = {"do_sample": True, "top_k": 0, "num_return_sequences": SAMPLES}
    trials = {}
    for dtype, policy in policies.items():
        trials[dtype] = _timed(partial(_stock, policy, prompts[:1], TRIAL_TOKENS, **sampling)).seconds
        yield Detail(f"generate: trial of the peer, {dtype}", trials[dtype], "s")
    best = min(trials, key=trials.__getitem__)
    peer = _timed(partial(_stock, policies[best], prompts, NEW_TOKENS, **sampling))
    yield from _race("generate", policies, prompts, peer, best)


def measure_llama_cpp() -> Iterator[Race | Detail]:
    llama_cpp.check_installed()
    policies, prompts = _load()
    exact = policies["float32"]
    longest = max(map(len, exact.tokenizer(prompts)["input_ids"]))
    with tempfile.TemporaryDirectory() as folder:
        for dtype in ("float16", "bfloat16"):
            llama_cpp.write_gguf(exact.model, exact.tokenizer, Path(folder, f"{dtype}.gguf"), dtype)

        def run(settings: tuple[str, ...], asked: list[str], samples: int, new_tokens: int, heat: float = 1) -> Timed:
            """In a new server, so that it has met no prompt before."""
            model, flags = Path(folder, f"{settings[0]}.gguf"), " ".join(settings[1:]).split()
            ids, stops = exact.tokenizer(asked)["input_ids"], exact.prompter.stop_strings
            with llama_cpp.serve(model, len(asked) * samples, longest + NEW_TOKENS, flags) as server:
                return _timed(lambda: [r["content"] for r in server.complete(ids, samples, new_tokens, heat, stops)])

        # One choice at a time: each is tried with the best of those before it.
        choices = (("bfloat16", "float16"), *LLAMA_CHOICES)
        best = tuple(options[0] for options in choices)
        trials: dict[tuple[str, ...], float] = {}
        for place, options in enumerate(choices):
            for option in options:
                settings = (*best[:place], option, *best[place + 1 :])
                if settings not in trials:
                    trials[settings] = run(settings, prompts[:1], TRIAL_ROWS, TRIAL_TOKENS // 2).seconds
                    yield Detail(f"generate-llama-cpp: trial of the peer, {' '.join(settings)}", trials[settings], "s")
            best = min(trials, key=trials.__getitem__)

        few = prompts[:CHECK_PROMPTS]
        ours, theirs = _ours(exact, few, 1, CHECK_TOKENS, 0), run(best, few, 1, CHECK_TOKENS, 0).texts
        alike = fmean(SequenceMatcher(None, *pair).ratio() for pair in zip(ours, theirs, strict=True))
        must(alike > 0.7, "the greedy outputs differ by more than 16-bit rounding explains")
        yield Detail("generate-llama-cpp: likeness of the greedy texts", alike, "share")
        peer = run(best, prompts, SAMPLES, NEW_TOKENS)
        build = llama_cpp.build_of(Path(folder, f"{best[0]}.gguf"))
    yield from _race("generate-llama-cpp", policies, prompts, peer, f"{' '.join(best)}, built with {build}")


def _load() -> tuple[dict[str, Policy], list[str]]:
    """The model in each dtype, and the prompts, shortest first."""
    dtypes: list[Any] = arithmetic.dtypes()
    with Grader() as grader:
        policies = {dtype: load_policy(Evaluation(device="cpu", dtype=dtype), grader) for dtype in dtypes}
        prompts = [policies["float32"].prompter.prompt(task) for task in humaneval(grader, PROMPTS)]
    return policies, sorted(prompts, key=len)


def _race(
    name: str, policies: dict[str, Policy], prompts: list[str], peer: Timed, settings: str
) -> Iterator[Race | Detail]:
    dtype = arithmetic.dtypes()[0]
    frozen.forget()  # so that packing the weights and computing the prompts are timed
    with arithmetic.counting() as operations:
        ours = _timed(partial(_ours, policies[dtype], prompts, SAMPLES, NEW_TOKENS, 1))
    must(len(ours.texts) == len(peer.texts), f"the peer gave {len(peer.texts)} samples")
    yield Race(name, len(ours.texts) / ours.seconds, len(peer.texts) / peer.seconds, "samples/s")
    yield Detail(f"{name}: mean sample, ours ({dtype})", fmean(map(len, ours.texts)), "characters")
    yield Detail(f"{name}: mean sample, peer ({settings})", fmean(map(len, peer.texts)), "characters")
    yield arithmetic.share(name, sum(operations), ours.seconds, dtype)


def _timed(generate: Callable[[], list[str]]) -> Timed:
    started = time.perf_counter()
    texts = generate()
    return Timed(time.perf_counter() - started, texts)


def _ours(policy: Policy, prompts: list[str], samples: int, new_tokens: int, temperature: float) -> list[str]:
    rows = [prompt for prompt in prompts for _ in range(samples)]
    done = sampler.sample(policy.model, policy.tokenizer, rows, new_tokens, temperature, policy.prompter.stop_strings)
    return [policy.prompter.text(completion.ids) for completion in done]


def _stock(policy: Policy, prompts: list[str], new_tokens: int, **options: Any) -> list[str]:
    """In one batch, which was faster than batches of 16 rows."""
    torch.manual_seed(0)
    generate = stopping(policy.model.generate, sampler.ending(policy.tokenizer, [], policy.prompter.stop_strings))
    batch = policy.tokenizer(prompts, padding=True, return_tensors="pt").to(policy.model.device)
    ids = generate(**batch, max_new_tokens=new_tokens, **options)
    return [policy.prompter.text(row) for row in ids[:, batch["input_ids"].shape[1] :].tolist()]
