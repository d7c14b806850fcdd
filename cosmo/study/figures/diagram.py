"""The paper's idea, in one picture."""

from typing import Any

from matplotlib.figure import Figure

from cosmo.study.figures.style import FATE_COLOURS

#: Each box's centre, words and colour.
BOXES = {
    "write": ((1.0, 1.6), "The model\nwrites programs", "#0072B2"),
    "test": ((3.0, 1.6), "Tests pass\nor fail them", "#0072B2"),
    "tag": ((5.1, 1.6), "Each gets two tags:\nhow bad? how surprising?", "#0072B2"),
    "dream": ((7.9, 2.3), "Bad surprise: replayed five-fold", FATE_COLOURS["dream"]),
    "kept": ((7.9, 1.6), "Ordinary: replayed as usual", "#777777"),
    "pruned": ((7.9, 0.9), "Dull success: dropped", FATE_COLOURS["pruned"]),
}
ARROWS = [("write", "test"), ("test", "tag"), ("tag", "dream"), ("tag", "kept"), ("tag", "pruned")]


def diagram() -> Figure:
    figure = Figure(figsize=(9.5, 1.6))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 9.5), ylim=(0.55, 3.15))
    axes.set_axis_off()
    boxes: dict[str, Any] = {}
    for name, (centre, words, colour) in BOXES.items():
        frame = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": colour, "linewidth": 1.5}
        boxes[name] = axes.text(*centre, words, ha="center", va="center", fontsize=10, bbox=frame)
    line = {"arrowstyle": "-|>", "color": "#444444", "shrinkA": 7, "shrinkB": 7}
    for start, end in ARROWS:
        axes.annotate("", (0, 0.5), (1, 0.5), xycoords=boxes[end], textcoords=boxes[start], arrowprops=line)
    colour = FATE_COLOURS["dream"]
    axes.plot([7.9, 7.9, 1.0], [2.55, 2.8, 2.8], color=colour, linewidth=1)
    axes.annotate("", (0.5, 1), (1.0, 2.8), boxes["write"], "data", line | {"color": colour, "shrinkA": 0})
    axes.text(3.7, 2.5, "the model dreams: it trains again on what is replayed", ha="center", style="italic")
    return figure
