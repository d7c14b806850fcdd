"""A rating holds text, and training needs tokens.

An answer has a *spelling* for each way in which the policy can end it. All of them count: a push on one alone would
teach the policy to end the same answer another way.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from accelerate.utils import send_to_device
from transformers import PreTrainedTokenizerBase

from cosmo.episode import Episode
from cosmo.model.batches import night_batch, unpad

if TYPE_CHECKING:
    from cosmo.trainer import CosmoTrainer


def log_probability(spellings: list[Episode]) -> float:
    return float(np.logaddexp.reduce([sum(row.logps) for row in spellings]))


class Speller:
    def __init__(self, trainer: "CosmoTrainer") -> None:
        self.trainer = trainer
        self.tokenizer: PreTrainedTokenizerBase = getattr(
            trainer.processing_class, "tokenizer", trainer.processing_class
        )
        self.stops = trainer.args.stop_strings or []

    def decode(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def gist(self, text: str) -> str:
        """Two answers are the same if they agree up to their first stop string, but for white space at the ends."""
        end = min((text.index(stop) for stop in self.stops if stop in text), default=len(text))
        return text[:end].strip()

    def spellings(self, prompt_ids: list[int], text: str) -> list[list[int]]:
        """There are none if the policy's vocabulary lacks a word."""
        ids, limit = self._encode(prompt_ids, text), self.trainer.args.max_completion_length
        if self.decode(ids).strip() != text.strip():
            return []
        for length in range(1, len(ids) + 1):
            if length == limit or self.trainer.engine.ends(ids[:length]):
                return [ids[:length]]
        # A stop string such as "\ndef" has too many spellings to try, and its line break all but settles the matter.
        endings = {end for stop in self.stops for end in (("\n", "\n\n") if stop.startswith("\n") else (stop,))}
        found = [[*ids, eos] for eos in self.trainer.eos_token_ids]
        found += [self._encode(prompt_ids, text + end)[:limit] for end in sorted(endings)]
        distinct: list[list[int]] = []
        for spelling in found:  # the probability of a beginning already holds all that may follow it
            if not any(spelling[: len(other)] == other for other in distinct):
                distinct.append(spelling)
        return distinct or [ids]

    def rows(self, prompt_ids: list[int], text: str) -> list[Episode]:
        """Each spelling as an episode, yet to be scored."""
        spellings = self.spellings(prompt_ids, text)
        return [Episode(prompt_ids, ids, [0.0] * len(ids), advantage=0.0, reward=0.0, td=0.0) for ids in spellings]

    def scored(self, rows: list[Episode]) -> list[Episode]:
        """With their log-probabilities under today's policy."""
        if not rows:
            return []
        engine, model = self.trainer.engine, self.trainer.model
        batch = send_to_device(night_batch(rows, engine.pad_id), self.trainer.args.device)
        was_training = model.training
        logps = unpad(engine.score_quietly(model, batch)[0], batch["completion_mask"])
        model.train(was_training)
        return [replace(row, logps=values, sampler_logps=None) for row, values in zip(rows, logps, strict=True)]

    def _encode(self, prompt_ids: list[int], text: str) -> list[int]:
        """As it follows its prompt, since SentencePiece puts a space before any text that stands alone."""
        prompt = self.tokenizer.decode(prompt_ids, clean_up_tokenization_spaces=False)
        before, after, alone = self.tokenizer([prompt, prompt + text, text], add_special_tokens=False)["input_ids"]
        return after[len(before) :] if after[: len(before)] == before else alone
