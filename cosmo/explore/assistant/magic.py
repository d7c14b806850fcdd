"""`%%cosmo` and `%cosmo`: the assistant, for someone who would rather type a request than a call."""

import argparse
import shlex
from typing import NoReturn

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from cosmo.errors import CosmoError, require
from cosmo.explore.assistant.answers import Answer
from cosmo.explore.assistant.core import Assistant
from cosmo.explore.assistant.questions import Frame

VARIABLE = "cosmo_assistant"  # in the notebook, so that calls and magics can be mixed
_VERBS = ("ask", "scold", "praise", "dream", "again", "changes", "undo", "save", "use")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. `%cosmo?` lists the forms.")


def _parser() -> _Parser:
    parser = _Parser(add_help=False)
    verbs = parser.add_subparsers(dest="verb", required=True)
    own = {verb: verbs.add_parser(verb, add_help=False) for verb in _VERBS}
    own["ask"].add_argument("tables", nargs="*")
    own["ask"].add_argument("--pandas", action="store_true")
    own["ask"].add_argument("--expected")
    own["ask"].add_argument("--ordered", action="store_true")
    own["ask"].add_argument("--function")
    own["ask"].add_argument("--repairs", type=int, default=2)
    own["use"].add_argument("model", nargs="?")
    own["save"].add_argument("folder")
    return parser


def _words(line: str) -> list[str]:
    """Split at spaces and commas, as a list of tables may be typed. A backslash stays, for Windows's paths."""
    words = shlex.shlex(line, posix=True)
    words.whitespace, words.whitespace_split, words.escape = f"{words.whitespace},", True, ""
    try:
        return list(words)
    except ValueError as error:
        raise UsageError(f"{error} in: {line}") from None


@magics_class
class CosmoMagics(Magics):
    shell: InteractiveShell

    @no_var_expand
    @line_cell_magic
    def cosmo(self, line: str, cell: str | None = None) -> object:
        """Talk to the assistant, which is the variable `cosmo_assistant`.

        %%cosmo TABLE... [--pandas] [--expected TABLE] [--ordered] [--repairs N]
                              ask for a pipeline; the cell is the request
        %%cosmo --function "double(x)" [--repairs N]
                              ask for a function
        %cosmo scold          scold the last answer
        %%cosmo scold         the same, with the cell as the corrected program
        %cosmo praise         praise the last answer
        %cosmo dream          learn from the ratings
        %cosmo again          ask the last question again
        %cosmo changes        each rated program's probability, before and now
        %cosmo undo           take back the last dream or rating
        %cosmo save FOLDER    keep the assistant
        %cosmo use [MODEL]    start from a model, a run's folder or a saved assistant; by default the tiny policy,
                              which hands what it cannot read to the kit's default model
        """
        words = _words(line)
        if cell is not None and not (words and words[0] in _VERBS):
            words.insert(0, "ask")
        try:
            return self._obey(_parser().parse_args(words), cell)
        except CosmoError as error:
            raise UsageError(str(error)) from None  # one line, with no traceback

    def _obey(self, options: argparse.Namespace, cell: str | None) -> object:
        require(cell is None or options.verb in ("ask", "scold"), f"`{options.verb}` takes no cell: write %cosmo.")
        match options.verb:
            case "use":
                self.shell.user_ns[VARIABLE] = Assistant(options.model)
            case "ask":
                return self._ask(options, cell or "")
            case "scold":
                self._assistant.scold(correction=cell if cell and cell.strip() else None)
            case "praise":
                self._assistant.praise()
            case "dream":
                return self._assistant.dream()
            case "again":
                return self._assistant.ask_again()
            case "changes":
                return self._assistant.changes()
            case "undo":
                print(self._assistant.undo())
            case "save":
                self._assistant.save(options.folder)
                print(f"Saved in {options.folder}.")
        return self._assistant

    def _ask(self, options: argparse.Namespace, request: str) -> Answer:
        tables = {name: self._variable(name) for name in options.tables}
        expected = self._variable(options.expected) if options.expected else None
        return self._assistant.ask(
            request,
            tables or None,
            library="pandas" if options.pandas else "pyspark",
            expected=expected,
            ordered=options.ordered,
            function=options.function,
            repairs=options.repairs,
        )

    def _variable(self, name: str) -> Frame:
        require(name in self.shell.user_ns, f"This notebook has no variable named {name}.")
        return self.shell.user_ns[name]

    @property
    def _assistant(self) -> Assistant:
        if VARIABLE not in self.shell.user_ns:
            self.shell.user_ns[VARIABLE] = Assistant()
        return self.shell.user_ns[VARIABLE]
