"""The course's two tiny starts, shipped so that no lesson begins with a wait. Studies always warm up their own.

`python -m benchmarks.ship_starts` replaces them with this machine's warm starts.
"""

import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import Final

from cosmo.grading.grader import Grader
from cosmo.run.policy import Policy
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy, load_trained

FOLDER = Path(__file__).parent
STARTS: Final = ("undertrained", "misled")
MAX_LEVEL = 3


def load_start(settings: Evaluation, grader: Grader, trainable: bool = False) -> Policy:
    """As `load_policy`, which it calls for a start that is not shipped."""
    if settings.start in STARTS and settings.max_level == MAX_LEVEL and not (settings.own_start or settings.weights):
        return load_trained(settings, FOLDER / settings.start, trainable)
    with redirect_stderr(sys.stdout):  # a notebook paints stderr red, and a warm-up's progress is no error
        return load_policy(settings, grader, trainable)
