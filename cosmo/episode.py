"""An episode is one attempt at one prompt: the program, how it ended, and its tags."""

from dataclasses import dataclass, field
from typing import Any

from cosmo.errors import BadSettings
from cosmo.outcomes import OUTCOMES

Prompt = str | list[dict[str, Any]]  # text, or chat messages
Row = dict[str, Any]  # of a TRL dataset: a `prompt`, and any other columns


@dataclass(slots=True)
class Episode:
    prompt_ids: list[int]  # unpadded, as are all the lists
    completion_ids: list[int]
    logps: list[float]  # of each completion token, under the policy that wrote it
    advantage: float  # GRPO's: above 0 the program is made likelier, below 0 less likely, and at 0 nothing happens
    reward: float  # scaled to [-1, 1]
    td: float  # the surprise: that reward, less its group's mean or, under the learner `value`, its task's estimate
    entropy: float = 0.0  # mean nats per token
    outcome: str | None = None  # where the reward function reports one
    valence: float = 0.0  # the tags: how good it felt, from -1 to 1...
    arousal: float = 0.0  # ...and how surprising, from 0 to 1
    number: int = 0  # its place among this process's episodes
    step: int = 0  # the wake step that made it, from 1
    replays: int = 0
    queued: bool = False  # whether it entered the Dream Queue
    spent: bool = False  # under the learner `value`: a failure that the policy has left, which is drawn no more
    rating: float | None = None  # a person's, from -1 to 1. It overrules the advantage
    # The paper's rules read none of the rest. An arm's own `writer` or `review` may set these three:
    branched: bool = False  # its tokens were chosen and not sampled, so its `logps` are zeros
    partner: "Episode | None" = None  # another answer to the same prompt
    repair_prompt_ids: list[int] | None = None  # a prompt that shows this failure and its error
    # And TRL these:
    raw_reward: float | None = None  # the reward functions' weighted sum
    sampler_logps: list[float] | None = None  # where vLLM or a `rollout_func` reports its own
    tool_mask: list[int] | None = None  # with tool calls: 0 for tokens that the policy did not write
    extra: dict[str, Any] = field(default_factory=dict)  # what the reward functions gave to `log_extra`

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Episode":
        """The reverse of `asdict`. Earlier checkpoints also hold `ref_logps`, which are now computed when needed."""
        fields = {name: value for name, value in stored.items() if name != "ref_logps"}
        fields["partner"] = stored["partner"] and cls.from_dict(stored["partner"])
        return cls(**fields)

    @property
    def succeeded(self) -> bool:
        return self.outcome == "passed" if self.outcome in OUTCOMES else self.reward > 0

    @property
    def scolded(self) -> bool:
        """Rated down. It may have passed its tests, but it is no dull success and no fix to rehearse."""
        return self.rating is not None and self.rating < 0

    @property
    def replay_advantage(self) -> float:
        """With partial credit the least bad bug of a group has a positive advantage. It is not rehearsed."""
        if self.rating:
            return self.rating
        return self.advantage if self.succeeded else min(self.advantage, 0.0)

    def set_tags(self, valence: float, arousal: float) -> None:
        """A person knows better than the tagger, so a rated episode's valence is its rating."""
        if not (-1 <= valence <= 1 and 0 <= arousal <= 1):
            raise BadSettings(f"A valence is from -1 to 1 and an arousal from 0 to 1, not {valence} and {arousal}.")
        self.valence = valence if self.rating is None else self.rating
        self.arousal = arousal
