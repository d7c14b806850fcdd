"""A model with its tokenizer and its prompts, which attempts tasks."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from transformers import PreTrainedTokenizerBase

from cosmo.grading.grader import Grader
from cosmo.model import sampler
from cosmo.model.anatomy import Model
from cosmo.model.decode import Completion
from cosmo.model.forks import Forks
from cosmo.outcomes import Failure, Verdict
from cosmo.run.card import model_card
from cosmo.run.settings import Evaluation
from cosmo.store.files import cached_json, digest
from cosmo.tasks.benchmark import AnyTask


@dataclass(frozen=True)
class Attempt:
    task_id: str
    completion: str  # as the model wrote it, up to a stop string
    executed: str
    verdict: Verdict
    logp: float  # of the whole completion
    entropy: float  # mean nats per token
    cut_off: bool = False  # by the limit of new tokens
    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0

    @property
    def failure(self) -> Failure:
        return Failure(self.task_id, self.executed, self.verdict.outcome, self.verdict.error)

    def row(self) -> dict[str, object]:
        passed = self.verdict.passed if self.verdict.scored else None
        verdict = {"passed": passed, "outcome": self.verdict.outcome, "error": self.verdict.error}
        program = {"task_id": self.task_id, "completion": self.completion, "executed": self.executed}
        return {**program, **verdict, "temperature": self.temperature, "top_p": self.top_p}


class Policy:
    def __init__(self, model: Model, tokenizer: PreTrainedTokenizerBase, settings: Evaluation) -> None:
        self.model, self.tokenizer, self.settings = model, tokenizer, settings
        self.prompter = settings.kind.prompter(settings, tokenizer)
        self.on_batch: Callable[[int], object] = lambda rows: None  # is told how many programs were just written
        self._shared: tuple[str, Path] | None = None  # a checksum of weights, and the folder of their samples

    def share_samples(self, folder: Path) -> None:
        """Keep in `folder` what these weights sample, for every run that starts from them and never moves them."""
        self._shared = self.checksum(), folder

    def checksum(self) -> str:
        """Of the trainable weights. A warm start's depend on the processor that made it."""
        total = hashlib.sha256()
        for weight in self.model.parameters():
            if weight.requires_grad:
                total.update(weight.detach().float().cpu().numpy().tobytes())
        return total.hexdigest()[:10]

    def check_fits(self, tasks: Sequence[AnyTask], repairs: bool = False) -> None:
        room = getattr(self.model.config, "max_position_embeddings", 0)
        if room:
            self.prompter.check_fits(tasks, room, repairs)

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder, selected_adapters=["default"])  # with `beta`, TRL has added a frozen copy
        self.tokenizer.save_pretrained(folder)
        (folder / "README.md").write_text(model_card(self.model, self.settings), encoding="utf-8")

    def attempt(
        self,
        tasks: Sequence[AnyTask],
        grader: Grader,
        seed: int,
        temperature: float = 1.0,
        failures: Sequence[Failure | None] | None = None,
        top_p: float = 1.0,
        streams: Sequence[int] = (),
        forks: Sequence[Forks | None] = (),
        greedy: int = 0,
    ) -> list[Attempt]:
        """One graded program for each task. With `failures`, each is a repair of the one at its position.

        `sampler.sample` explains `streams`, `forks` and `greedy`.
        """
        prompts = [self.prompter.prompt(task, failures[i] if failures else None) for i, task in enumerate(tasks)]
        sample = partial(
            sampler.sample,
            self.model,
            self.tokenizer,
            prompts,
            self.settings.max_new_tokens,
            temperature,
            self.prompter.stop_strings,
            seed,
            on_batch=self.on_batch,
            top_p=top_p,
            streams=streams,
            forks=forks,
            greedy=greedy,
        )
        if self._shared and not any(forks) and self._shared[0] == self.checksum():
            path = self._shared[1] / f"{digest([prompts, temperature, top_p, seed, greedy, *streams])}.json"
            completions = [Completion(**kept) for kept in cached_json(path, lambda: list(map(asdict, sample())))]
        else:
            completions = sample()
        texts = [self.prompter.text(completion.ids) for completion in completions]
        attempts: list[Attempt] = []
        for task, text, graded, c in zip(tasks, texts, grader.grade(tasks, texts), completions, strict=True):
            entropy, cut_off = sum(c.entropies) / len(c.ids), len(c.ids) >= self.settings.max_new_tokens
            is_sampled = len(attempts) < len(tasks) - greedy
            how = (sum(c.logps), entropy, cut_off, temperature if is_sampled else 0, top_p)
            attempts.append(Attempt(task.task_id, text, graded.code, graded.verdict, *how))
        return attempts
