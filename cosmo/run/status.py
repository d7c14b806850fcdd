"""What a run is doing now, for whoever waits at a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import tqdm

from cosmo.run.metrics import Tally
from cosmo.run.policy import Policy

_SHARE = "{desc}: {percentage:3.0f}%|{bar:12}| {elapsed} gone, {remaining} left"
_STEPS = "{desc}: step {n}/{total}, {elapsed} gone, {remaining} left{postfix}"


@dataclass(frozen=True)
class Status:
    shown: bool  # a study shows one bar for all its runs, and so hides these

    def say(self, doing: str) -> None:
        if self.shown:
            print(doing, file=sys.stderr, flush=True)

    @contextmanager
    def writing(self, title: str, policy: Policy, most: int) -> Iterator[None]:
        """A bar for the programs that the policy writes inside, which are at most `most`."""
        hidden, outer = not (self.shown and most), policy.on_batch
        # With `leave=None`, a bar that comes in the middle of training is wiped when it is done.
        with tqdm(desc=title, total=most, bar_format=_SHARE, smoothing=0, leave=None, disable=hidden) as bar:
            policy.on_batch = lambda rows: bar.update(min(rows, most - bar.n))
            try:
                yield
            finally:
                policy.on_batch = outer
            bar.update(most - bar.n)  # repairs stop at a pass, and stored samples are not written again

    def steps(self, done: int, total: int) -> tqdm:
        return tqdm(desc="Training", initial=done, total=total, bar_format=_STEPS, disable=not self.shown)


def so_far(tries: Tally) -> str:
    """An arm may spend its tries on the hardest tasks. Its pass rate then falls as it learns, so tasks count too."""
    solved = sum(count > 0 for count in tries.passed.values())
    rate = tries.passed.total() / max(tries.samples.total(), 1)
    return f"{rate:.0%} of tries pass, {solved}/{len(tries.samples)} tasks solved"
