"""The MLP that gives each episode a valence in [-1, 1] and an arousal in [0, 1]. Tags set priority, never reward."""

import inspect
from collections.abc import Callable
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from cosmo.episode import Episode
from cosmo.errors import BadSettings, require
from cosmo.outcomes import OUTCOMES, VALENCE

SIGNALS = len(OUTCOMES) + 3
WINDOW, BATCH = 512, 64  # it trains on batches from the latest episodes
TOLERANCE = 0.04  # it learns until no new episode's tag is further than this from its target...
MOST_UPDATES = 2000  # ...but no longer than this in one step


def targets(episode: Episode) -> tuple[float, float]:
    """The valence and the arousal that the MLP is taught to give."""
    return (VALENCE[episode.outcome] if episode.outcome else episode.reward), min(1.0, abs(episode.td))


def signals(episode: Episode) -> list[float]:
    """What execution showed: the outcome, the reward, and how far that lay from what was expected."""
    return [*(float(episode.outcome == outcome) for outcome in OUTCOMES), episode.reward, episode.td, abs(episode.td)]


def _in_range(outputs: Tensor) -> Tensor:
    """By clamping. Most targets lie on a bound, which tanh and sigmoid never reach."""
    return outputs.clamp(torch.tensor([-1.0, 0.0]), torch.ones(2))


class Tagger:
    """Learns online, with an optimiser and a generator of its own.

    A blind twin sees the hidden state alone. It tags nothing: its accuracy shows how much the signals give away.
    """

    def __init__(self, hidden_size: int, seed: int = 0, updates: int | None = None) -> None:
        self.updates = updates or 0
        self.generator = torch.Generator().manual_seed(seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.nets = nn.ModuleList(
                nn.Sequential(nn.Linear(width, 128), nn.ReLU(), nn.Linear(128, 2))
                for width in (hidden_size + SIGNALS, hidden_size)
            )
        self.optimizer = torch.optim.Adam(self.nets.parameters(), lr=1e-2, fused=True)
        self.window = torch.empty(0, hidden_size + SIGNALS + 2)  # inputs, then targets

    def tag(self, episodes: list[Episode], hidden: Tensor) -> dict[str, float]:
        """Learn from these episodes, then tag them. Returns the accuracies from before, while they were unseen."""
        states = nn.functional.normalize(hidden.float().cpu())
        inputs = torch.cat([states, torch.tensor([signals(episode) for episode in episodes])], dim=1)
        wanted = torch.tensor([targets(episode) for episode in episodes])
        metrics = self._accuracies(inputs, wanted) if len(self.window) else {}
        new = torch.cat([inputs, wanted], dim=1)
        self.window = torch.cat([self.window, new])[-WINDOW:]
        for update in count():
            tags = self._predict(inputs)[0]
            errors = (tags - wanted).abs().amax(dim=1)
            if update >= self.updates and (errors.max() <= TOLERANCE or update >= MOST_UPDATES):
                break
            # Surprises are rare, so half of each batch is the new episodes that it gets most wrong.
            worst = torch.multinomial(errors**2 + 1e-9, BATCH // 2, replacement=True, generator=self.generator)
            earlier = torch.randint(len(self.window), (BATCH // 2,), generator=self.generator)
            self._learn(torch.cat([new[worst], self.window[earlier]]))
        for episode, (valence, arousal) in zip(episodes, tags.tolist(), strict=True):
            episode.set_tags(valence, arousal)
        return metrics

    def _accuracies(self, inputs: Tensor, wanted: Tensor) -> dict[str, float]:
        metrics = {}
        for name, guess in zip(("tagger", "blind_tagger"), self._predict(inputs), strict=True):
            metrics[f"{name}_accuracy"] = ((guess[:, 0] > 0) == (wanted[:, 0] > 0)).float().mean().item()
            metrics[f"{name}_arousal_error"] = (guess[:, 1] - wanted[:, 1]).abs().mean().item()
        return metrics

    def _outputs(self, inputs: Tensor) -> Tensor:
        return torch.stack([self.nets[0](inputs), self.nets[1](inputs[:, :-SIGNALS])])

    @torch.no_grad()
    def _predict(self, inputs: Tensor) -> Tensor:
        return _in_range(self._outputs(inputs))

    @torch.enable_grad()
    def _learn(self, batch: Tensor) -> None:
        outputs, wanted = self._outputs(batch[:, :-2]), batch[:, -2:]
        errors = (outputs - wanted).where(_in_range(outputs) != wanted, 0.0)  # past a target's own bound is no error
        self.optimizer.zero_grad()
        errors.square().mean().backward()
        self.optimizer.step()

    def state_dict(self) -> dict[str, Any]:
        return {
            "nets": self.nets.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "window": self.window,
            "generator": self.generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.nets.load_state_dict(state["nets"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.window = state["window"]
        self.generator.set_state(state["generator"])


Rule = Callable[[Episode], tuple[float, float]]  # to its valence and its arousal


class RuleTagger(Tagger):
    """A user's function in the MLP's place."""

    rule: Rule

    def tag(self, episodes: list[Episode], hidden: Tensor) -> dict[str, float]:
        for episode in episodes:
            tags = self.rule(episode)
            try:
                valence, arousal = map(float, tags)
            except (TypeError, ValueError):
                raise BadSettings(f"A tagger must return a valence and an arousal, not {tags!r:.60}") from None
            episode.set_tags(valence, arousal)
        return {}


def make_tagger(given: type[Tagger] | Rule, hidden_size: int, seed: int, updates: int | None) -> Tagger:
    check_tagger(given)
    if isinstance(given, type):
        return given(hidden_size, seed, updates)
    tagger = RuleTagger(hidden_size, seed)
    tagger.rule = given
    return tagger


def check_tagger(given: Callable[..., object]) -> None:
    advice = "A tagger is a function of one episode, or a subclass of cosmo.tagger.Tagger: see docs/method.md."
    if isinstance(given, type):
        return require(issubclass(given, Tagger), advice)
    try:
        inspect.signature(given).bind("an episode")
    except TypeError:
        raise BadSettings(advice) from None
