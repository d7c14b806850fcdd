"""A widget with a still picture of itself, which is what a saved notebook shows.

A widget lives in its kernel, so a notebook that is opened again has only "model not found" in its place. Here the
picture is a second output, in plain HTML. The live widget hides the picture, and the picture hides a dead widget.
"""

import base64
from collections.abc import Iterator

import ipywidgets as widgets
from IPython.display import display

from cosmo.explore import markup

_VIEW = "application/vnd.jupyter.widget-view+json"
_CAPTION = "A picture of the widget as it was last left. Run this cell to use it."
_CONTROL = "border: 1px solid #999999; border-radius: 3px; padding: 1px 8px"
# Where the dead widget was left out of the saved notebook, what comes before the picture may be an answer.
_HIDE_THE_DEAD = ".jp-OutputArea-child:has(+ * .cosmo-still):not(:has(.cosmo-live, .cosmo-answer)) { display: none }"
_MOST_OPTIONS = 6  # of a list


class WithStill(widgets.VBox):
    def _ipython_display_(self) -> None:
        show(self)


def show(widget: widgets.Widget) -> None:
    name = f"cosmo-{widget.model_id}"
    live = widgets.VBox([widget, widgets.HTML(f"<style>.{name} {{ display: none }}</style>")])
    live.add_class("cosmo-live")
    display({_VIEW: live._repr_mimebundle_()[_VIEW], "text/plain": ""}, raw=True)

    def picture() -> dict[str, str]:
        page = f'<style>{_HIDE_THE_DEAD}</style><div class="cosmo-still {name}"><p><i>{_CAPTION}</i></p>'
        return {"text/html": f"{page}{still(widget)}</div>", "text/plain": f"<{type(widget).__name__}>"}

    shown = display(picture(), raw=True, display_id=True)
    if shown is None:  # there is no notebook
        return
    for part in _parts(widget):
        if isinstance(part, widgets.HTML | widgets.Image | widgets.Label):  # a control that matters changes one
            part.observe(lambda _: shown.update(picture(), raw=True), "value")


def still(widget: widgets.Widget) -> str:
    """As HTML that needs no kernel, script or style sheet."""
    if widget.layout.display == "none":
        return ""
    if isinstance(widget, widgets.Box):
        gap = "; margin: 2px 16px 2px 0"
        kind = "display: inline-block; vertical-align: top" if isinstance(widget, widgets.HBox) else "display: block"
        return "".join(f'<div style="{kind}{gap}">{part}</div>' for part in map(still, widget.children) if part)
    if isinstance(widget, widgets.HTML):
        return widget.value
    if isinstance(widget, widgets.Label):
        return markup.text(widget.value)
    if isinstance(widget, widgets.Image):
        return f'<img alt="A plot" src="data:image/png;base64,{base64.b64encode(widget.value).decode()}">'
    if isinstance(widget, widgets.Button):
        return f'<span style="{_CONTROL}">{markup.text(widget.description)}</span>'
    if isinstance(widget, widgets.Textarea):
        return f'<div style="{_CONTROL}">{markup.code(widget.value or widget.placeholder)}</div>'
    if isinstance(widget, widgets.Select):
        labels = [label for label, _ in widget.options][widget.index or 0 :][:_MOST_OPTIONS]
        lines = "".join(f'<div style="white-space: nowrap">{markup.text(label)}</div>' for label in labels)
        return f'<div style="{_CONTROL}; overflow: hidden">{lines}</div>'
    return f'{markup.text(widget.description)} <span style="{_CONTROL}">{markup.text(_reading(widget))}</span>'


def _reading(control: widgets.Widget) -> str:
    if isinstance(control, widgets.Dropdown):
        return control.label or ""
    values = control.value if isinstance(control.value, tuple) else [control.value]
    return " to ".join(f"{value:g}" if isinstance(value, float) else str(value) for value in values)


def _parts(widget: widgets.Widget) -> Iterator[widgets.Widget]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _parts(child)
