"""A study's figures, from its results alone. Each names its profile and its n."""

from collections.abc import Callable

from matplotlib.figure import Figure

from cosmo.study.figures.buffer import buffer_make_up, tag_plane
from cosmo.study.figures.curves import ablation_curves, exploration, learning_curves, practised_curves
from cosmo.study.figures.effects import ablations, claims, headline, own_arm
from cosmo.study.figures.mistakes import puppy, repairs
from cosmo.study.figures.readings import readings
from cosmo.study.figures.scores import cost, main_results, outcomes, whole_functions
from cosmo.study.results import Results

FIGURES: dict[str, Callable[[Results], Figure]] = {
    draw.__name__: draw
    for draw in (
        *(headline, claims, readings, main_results, learning_curves, practised_curves, outcomes, repairs, puppy),
        *(whole_functions, own_arm, ablations, ablation_curves, tag_plane, buffer_make_up, exploration, cost),
    )
}
