"""An answer as a notebook shows it. All that it shows of programs and errors is escaped."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import ipywidgets as widgets
from IPython.display import display

from cosmo.errors import CosmoError
from cosmo.explore import markup
from cosmo.explore.assistant.answers import Answer, Change
from cosmo.explore.still import WithStill

if TYPE_CHECKING:
    from cosmo.explore.assistant.core import Assistant

SHOWN_ROWS = 50
_UNCHECKED = "It ran. Whether it is right is for you to say."


def show(assistant: "Assistant", answer: Answer) -> None:
    """The tries are plain HTML and no widget, so that a saved notebook still shows them."""
    display({"text/html": tries(answer), "text/plain": repr(answer)}, raw=True)
    display(Buttons(assistant, answer))


class Buttons(WithStill):
    """Each does what the assistant's method of that name does. After *Ask again* they are about the new answer."""

    def __init__(self, assistant: "Assistant", answer: Answer) -> None:
        self.assistant = assistant
        self.again, self.status = widgets.HTML(), widgets.HTML()
        self.chosen = widgets.Dropdown(description="rate", layout={"width": "200px"})
        hint = "A corrected program, if you have one. It goes with Scold."
        self.correction = widgets.Textarea(placeholder=hint, rows=2, layout={"width": "98%"})
        actions = {
            "Scold": self._scold,
            "Praise": self._praise,
            "Dream": self._dream,
            "Ask again": self._ask_again,
            "Undo": assistant.undo,
        }
        self.buttons = {label: widgets.Button(description=label, layout={"width": "100px"}) for label in actions}
        for label, action in actions.items():
            self.buttons[label].on_click(partial(self._press, action))
        controls = widgets.HBox([*self.buttons.values(), self.chosen], layout={"flex_flow": "row wrap"})
        super().__init__([self.again, self.correction, controls, self.status])
        self._offer(answer)

    def _offer(self, answer: Answer) -> None:
        self.chosen.options = [(f"try {number}", one) for number, one in enumerate(answer.tries, 1)]
        self.chosen.value = answer
        self.chosen.layout.display = None if answer.failed_tries else "none"

    def _press(self, action: Callable[[], str], button: object) -> None:
        self.status.value = "Working..."
        try:
            self.status.value = action()
        except CosmoError as error:
            self.status.value = markup.code(str(error))
        except Exception as error:  # JupyterLab shows a button's traceback only in its log
            self.status.value = markup.code(repr(error))
            raise

    def _scold(self) -> str:
        correction = self.correction.value
        self.assistant.scold(self.chosen.value, correction if correction.strip() else None)
        self.correction.value = ""
        return "Scolded. Press Dream, and it learns from that."

    def _praise(self) -> str:
        self.assistant.praise(self.chosen.value)
        return "Praised. Press Dream, and it learns from that."

    def _dream(self) -> str:
        fields = {}
        for number, row in enumerate(map(Change._make, self.assistant.dream().to_numpy()), 1):
            sentence = markup.text(f"As a {row.role}, its probability {_movement(row)}.")
            fields[f"{number}. {row.rating}"] = markup.code(row.program) + sentence
        return markup.card(fields)

    def _ask_again(self) -> str:
        answer = self.assistant.ask_again(self.chosen.value)
        self.again.value = f"<hr><b>Asked again</b>{tries(answer)}"
        self._offer(answer)
        return ""


def tries(answer: Answer) -> str:
    cards = [_card(number, one) for number, one in enumerate(answer.tries, 1)]
    request = markup.card({"Request": markup.code(answer.question.request)})
    classes = "cosmo-answer tex2jax_ignore"  # without the second, $ signs would be read as mathematics
    return f'<div class="{classes}">{request}{"".join(cards)}</div>'


def _card(number: int, answer: Answer) -> str:
    outcome = ": ".join(filter(None, (answer.outcome, answer.error)))
    tags = "valence {valence:+.2f}, arousal {arousal:.2f}".format(**answer.tags)
    fields = {
        f"Try {number}": markup.code(answer.program),
        "Outcome": markup.text(_UNCHECKED if answer.outcome == "ran" else outcome),
        "Tags": markup.text(tags),
        "Probability": f"{markup.chance(answer.probability)} that it would write just this",
    }
    for row in answer.changes:
        if row.rating == "scolded":  # of several, the latest
            same = row.program == answer.program
            change = markup.code("none") if same else markup.diff(row.program, answer.program)
            fields["Change"] = f"{change}The scolded program's probability {_movement(row)}."
    if answer.notes:
        fields["Note"] = markup.text(" ".join(answer.notes))
    if answer.ran.columns:
        rows = answer.ran.rows
        title = "Start of the result" if answer.ran.cut or len(rows) > SHOWN_ROWS else "Result"
        fields[""] = markup.Table(answer.ran.columns, rows[:SHOWN_ROWS]).html(title)
    return markup.card(fields)


def _movement(row: Change) -> str:
    return f"went from {markup.chance(row.before)} to {markup.chance(row.now)}"
