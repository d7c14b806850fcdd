"""Sampling whole HumanEval functions from the default model, against `transformers`' `generate` and llama.cpp."""

import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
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

Settings = tuple[str, ...]  # an option for each of a peer's choices

PROMPTS, SAMPLES, NEW_TOKENS = 8, 8, 192
#: How many prompts a peer is given at once. That matters only as rows end, so each is tried on the whole work.
AT_ONCE = (8, 2)
#: The short trials that choose a peer's other settings. From 32 rows, llama.cpp hands its products to BLAS.
TRIAL_PROMPTS, TRIAL_TOKENS = 4, 12
CHECK_PROMPTS, CHECK_TOKENS = 3, 24  # in the check that both sides write the same greedy text
#: For each race with llama.cpp, the formats of its weights to try. Q8_0 rounds them, so it is not quite the same model.
LLAMA_FORMATS = {"generate-llama-cpp": ("BF16", "F16"), "generate-llama-cpp-q8": ("Q8_0",)}
#: For each of its other choices, the flags to try. Its BLAS device takes the large products unless it is left out.
LLAMA_CHOICES = (
    ("", "--device none"),
    ("--flash-attn off", "--flash-attn on"),
    ("--no-kv-unified", "--kv-unified"),
)


@dataclass(frozen=True)
class Timed:
    seconds: float
    texts: list[str]

    @property
    def rate(self) -> float:
        return len(self.texts) / self.seconds


def measure() -> Iterator[Race | Detail]:
    policies, prompts = _load()
    exact, few = policies["float32"], prompts[:CHECK_PROMPTS]
    same = _ours(exact, few, 1, CHECK_TOKENS, 0) == _stock(exact, few, len(few), CHECK_TOKENS, do_sample=False)
    must(same, "the greedy outputs differ")

    sampling = {"do_sample": True, "top_k": 0, "num_return_sequences": SAMPLES}
    trials = {}
    for dtype, policy in policies.items():
        trials[dtype] = _timed(partial(_stock, policy, prompts[:1], 1, TRIAL_TOKENS, **sampling)).seconds
        yield Detail(f"generate: trial of the peer, {dtype}", trials[dtype], "s")
    best = min(trials, key=trials.__getitem__)
    peers = {
        f"{best}, {count * SAMPLES} rows at once": _timed(
            partial(_stock, policies[best], prompts, count, NEW_TOKENS, **sampling)
        )
        for count in AT_ONCE
    }
    ours = yield from _time_ours("generate", policies, prompts)
    yield from _race("generate", ours, peers)


def measure_llama_cpp() -> Iterator[Race | Detail]:
    llama_cpp.check_installed()
    policies, prompts = _load()
    exact, few = policies["float32"], prompts[:CHECK_PROMPTS]
    greedy = _ours(exact, few, 1, CHECK_TOKENS, 0)
    ours = yield from _time_ours("generate-llama-cpp", policies, prompts)
    for name, formats in LLAMA_FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            for kind in formats:
                llama_cpp.write_gguf(exact.model, exact.tokenizer, Path(folder, f"{kind}.gguf"), kind)
            run = partial(_llama, exact, Path(folder))
            trial = partial(run, prompts[:TRIAL_PROMPTS], TRIAL_PROMPTS, SAMPLES, TRIAL_TOKENS, 1)
            best = yield from _choose(name, (formats, *LLAMA_CHOICES), trial)

            theirs = run(few, len(few), 1, CHECK_TOKENS, 0, best).texts
            alike = fmean(SequenceMatcher(None, *pair).ratio() for pair in zip(greedy, theirs, strict=True))
            must(alike > 0.7, "the greedy outputs differ by more than rounding explains")
            yield Detail(f"{name}: likeness of the greedy texts", alike, "share")
            vectors = llama_cpp.features(Path(folder, f"{best[0]}.gguf"))
            if vectors is not None:  # its speed turns on them
                yield Detail(f"{name}: the peer's kernels use vector instructions", int(bool(vectors)), "(1 is yes)")
            settings = " ".join(filter(None, [*best, f"({vectors})" if vectors else ""]))
            peers = {
                f"{settings}, {count * SAMPLES} rows at once": run(prompts, count, SAMPLES, NEW_TOKENS, 1, best)
                for count in AT_ONCE
            }
        yield from _race(name, ours, peers)


def _choose(
    name: str, choices: Sequence[Settings], trial: Callable[[Settings], Timed]
) -> Generator[Detail, None, Settings]:
    """The fastest settings, one choice at a time: each is tried with the best of those before it."""
    best = tuple(options[0] for options in choices)
    trials: dict[Settings, float] = {}
    for place, options in enumerate(choices):
        for option in options:
            settings = (*best[:place], option, *best[place + 1 :])
            if settings not in trials:
                trials[settings] = trial(settings).seconds
                yield Detail(f"{name}: trial of the peer, {' '.join(filter(None, settings))}", trials[settings], "s")
        best = min(trials, key=trials.__getitem__)
    return best


def _load() -> tuple[dict[str, Policy], list[str]]:
    """The model in each dtype, and the prompts, shortest first."""
    dtypes: list[Any] = arithmetic.dtypes()
    with Grader() as grader:
        policies = {dtype: load_policy(Evaluation(device="cpu", dtype=dtype), grader) for dtype in dtypes}
        prompts = [policies["float32"].prompter.prompt(task) for task in humaneval(grader, PROMPTS)]
    return policies, sorted(prompts, key=len)


def _time_ours(name: str, policies: dict[str, Policy], prompts: list[str]) -> Generator[Detail, None, Timed]:
    dtype = arithmetic.dtypes()[0]
    frozen.forget()  # so that packing the weights and computing the prompts are timed
    with arithmetic.counting() as operations:
        ours = _timed(partial(_ours, policies[dtype], prompts, SAMPLES, NEW_TOKENS, 1))
    yield Detail(f"{name}: mean sample, ours ({dtype})", fmean(map(len, ours.texts)), "characters")
    yield arithmetic.share(name, sum(operations), ours.seconds, dtype)
    return ours


def _race(name: str, ours: Timed, peers: dict[str, Timed]) -> Iterator[Race | Detail]:
    """Against the fastest of the peer's runs, which are given by their settings."""
    for settings, peer in peers.items():
        must(len(ours.texts) == len(peer.texts), f"the peer gave {len(peer.texts)} samples")
        yield Detail(f"{name}: peer ({settings})", peer.rate, "samples/s")
        yield Detail(f"{name}: mean sample, peer ({settings})", fmean(map(len, peer.texts)), "characters")
    yield Race(name, ours.rate, max(peer.rate for peer in peers.values()), "samples/s")


def _timed(generate: Callable[[], list[str]]) -> Timed:
    started = time.perf_counter()
    texts = generate()
    return Timed(time.perf_counter() - started, texts)


def _ours(policy: Policy, prompts: list[str], samples: int, new_tokens: int, temperature: float) -> list[str]:
    rows = [prompt for prompt in prompts for _ in range(samples)]
    done = sampler.sample(policy.model, policy.tokenizer, rows, new_tokens, temperature, policy.prompter.stop_strings)
    return [policy.prompter.text(completion.ids) for completion in done]


def _stock(policy: Policy, prompts: list[str], at_once: int, new_tokens: int, **options: Any) -> list[str]:
    torch.manual_seed(0)
    generate = stopping(policy.model.generate, sampler.ending(policy.tokenizer, [], policy.prompter.stop_strings))
    texts = []
    for start in range(0, len(prompts), at_once):
        batch = policy.tokenizer(prompts[start : start + at_once], padding=True, return_tensors="pt")
        ids = generate(**batch, max_new_tokens=new_tokens, **options)
        texts += [policy.prompter.text(row) for row in ids[:, batch["input_ids"].shape[1] :].tolist()]
    return texts


def _llama(
    policy: Policy,
    folder: Path,
    prompts: list[str],
    at_once: int,
    samples: int,
    new_tokens: int,
    temperature: float,
    settings: Settings,
) -> Timed:
    """In a new server, so that it has met no prompt before. The first of the settings is the weights' format."""
    model, flags = folder / f"{settings[0]}.gguf", " ".join(settings[1:]).split()
    ids, stops = policy.tokenizer(prompts)["input_ids"], policy.prompter.stop_strings
    with llama_cpp.serve(model, at_once * samples, max(map(len, ids)) + NEW_TOKENS, flags) as server:
        return _timed(partial(server.complete, ids, samples, new_tokens, temperature, stops))
