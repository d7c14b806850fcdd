"""What the buffer holds."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cosmo.arms import Replay
from cosmo.errors import CosmoError
from cosmo.store.damage import tell
from cosmo.study.figures.style import FATE_COLOURS, band, finish, grid, new_figure, percent, rows_of_panels
from cosmo.study.results import Results, place, read_episodes

FATE_NAMES = {"dream": "Dream Queue", "kept": "kept", "pruned": "Prune Bin", "ignored": "ignored"}
MOST_POINTS = 3000


def tag_plane(results: Results) -> Figure:
    figure = new_figure(results, "The valence-arousal plane: cosmocore's training episodes in one run")
    logged: dict[tuple[Any, ...], str] = {}  # the first run of each group whose log can be read
    episodes = []
    for key, runs in results.groups():
        for name in filter(results.has_episodes, runs[runs["arm"] == "cosmocore"]["run"]):
            try:
                episodes.append(read_episodes(results.out / "runs" / name))
                logged[key] = name
                break
            except CosmoError as error:
                tell(str(error), "The figure of tags goes without it. Delete that run's folder to make it again.")
    titles = [
        f"{place(*key)}\n{min(len(table), MOST_POINTS)} of {len(table)} episodes"
        for key, table in zip(logged, episodes, strict=True)
    ]
    for axes, name, table in zip(grid(figure, titles, size=(4.4, 3.8)), logged.values(), episodes, strict=True):
        draw_plane(axes, table, Replay(**results.records[name].settings["replay"]))
    return finish(figure)


def draw_plane(axes: Any, episodes: pd.DataFrame, rules: Replay) -> None:
    """Tags cluster on a few values, so each point is moved a little at random."""
    regions = {
        "dream": ((-1.06, rules.cringe_arousal), rules.cringe_valence + 1.06, 1.06 - rules.cringe_arousal),
        "pruned": ((0, -0.06), 1.06, rules.prune_arousal + 0.06),
    }
    for fate, shape in regions.items():
        axes.add_patch(Rectangle(*shape, color=FATE_COLOURS[fate], alpha=0.12, linewidth=0))
    shown, rng = episodes.sample(min(len(episodes), MOST_POINTS), random_state=0), np.random.default_rng(0)
    for fate, own in shown.groupby("fate"):
        x, y = own[["valence", "arousal"]].to_numpy().T + rng.uniform(-0.02, 0.02, (2, len(own)))
        size = 6 if len(shown) > 200 else 30
        axes.scatter(x, y, size, FATE_COLOURS[str(fate)], alpha=0.6, linewidths=0, label=FATE_NAMES[str(fate)])
    axes.set(xlabel="valence (points jittered by 0.02)", ylabel="arousal", xlim=(-1.06, 1.06), ylim=(-0.06, 1.06))


def buffer_make_up(results: Results) -> Figure:
    figure = new_figure(results, "The buffer over time: means and, with 3+ seeds, 95% bands")
    measures = {
        "buffer_size": "episodes in the buffer",
        "successes": "successes in it",
        "dreams": "Dream Queue's share of it",
        "zero_gradient_share": "replayed with no gradient",
    }
    for row, runs in rows_of_panels(figure, results, 4):
        for arm, own in runs[~runs["arm"].isin(["untrained", "grpo"])].groupby("arm", sort=False):
            points = results.points(own, "trace").reindex(
                columns=["seed", "step", "buffer_size", "success_count", "dream_queue_size", "zero_gradient_share"]
            )
            points["successes"] = points["success_count"] / points["buffer_size"]
            points["dreams"] = points["dream_queue_size"] / points["buffer_size"]
            for axes, measure in zip(row, measures, strict=True):
                band(axes, points, "step", measure, str(arm), markevery=4)
        for axes, label in zip(row, measures.values(), strict=True):
            axes.set(xlabel="wake step", ylabel=label)
        for axes in row[1:]:
            axes.set_ylim(-0.03, 1.03)
            percent(axes.yaxis)
    return finish(figure)
