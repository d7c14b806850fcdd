"""What the experiments' notebooks call to show results as a section of a paper would."""

import io
from functools import cached_property

import pandas as pd
from IPython.display import HTML, Image, display
from matplotlib.figure import Figure

from cosmo.arms import PARENT
from cosmo.grading.grader import Grader
from cosmo.run.settings import Tasks
from cosmo.store.records import read_records
from cosmo.study import claims
from cosmo.study.figures import FIGURES
from cosmo.study.figures.diagram import diagram
from cosmo.study.prose import answer, markup, sections, words
from cosmo.study.results import CONTROLLED, PUBLISHED, Results
from cosmo.tasks.benchmark import KINDS, Benchmark
from cosmo.tasks.code_task import CodeTask

MOST_PIXELS = 950  # wide: a notebook shows no more, and saves every picture


class Reader:
    """Each method displays a passage. With no runs for it, it displays nothing."""

    def __init__(self, results: Results) -> None:
        self.results = results

    @classmethod
    def published(cls, *experiments: str) -> "Reader":
        return cls(Results(PUBLISHED, experiments))

    @classmethod
    def controlled(cls, *experiments: str) -> "Reader":
        return cls(Results(CONTROLLED, experiments))

    @cached_property
    def judged(self) -> pd.DataFrame:
        return claims.judge(self.results)

    def claim(self) -> None:
        _show(markup.titled("The claim", answer.CLAIM))

    def answer(self, title: str = "What we found") -> None:
        _show(markup.titled(title, answer.in_full(self.results, self.judged)))

    def observations(self, figure: str, title: str) -> None:
        """What a figure shows, without the figure."""
        _show(markup.titled(title, "") + sections.what_to_see(figure, self.results))

    def diagram(self) -> None:
        _show_figure(diagram(), "The paper's method, as a loop of writing, testing, tagging and replaying")

    def terms(self) -> None:
        _show(markup.terms(words.WORDS["terms"]))

    def what_was_run(self, ablations: bool = False) -> None:
        arms = set(self.results.runs["arm"])
        _show(sections.what_was_run(self.results, arms if ablations else arms - set(PARENT)))

    def verdicts(self, *names: str) -> None:
        """On the paper's method. By default for every claim."""
        judged = self.judged.query("verdict != 'not run'")
        _show(sections.verdicts(judged[judged["claim"].isin(names)] if names else judged))

    def questions(self) -> None:
        _show(sections.questions(self.results, about_own_arm=False))

    def own_arm(self) -> None:
        ours = [arm for arm in self.results.questions.also_judged if arm in set(self.judged["arm"])]
        if not ours:
            _show(markup.paragraph("These runs have no arm of ours."))
        for arm in ours:
            _show(markup.terms(words.arms([arm])) + sections.verdicts(self.judged, arm))

    def figure(self, name: str) -> None:
        """With its caption, and what to see in it."""
        figure = FIGURES[name](self.results) if self.results.records else Figure()
        if figure.axes:
            caption = words.WORDS["figures"][name]
            _show_figure(figure, caption)
            _show(f"<p><i>{markup.text(caption)}</i></p>{sections.what_to_see(name, self.results)}")

    def example(self) -> None:
        """The first new task for which the paper's method wrote both a failing and a passing program."""
        for run in self.results.runs.query("arm == 'cosmocore'").itertuples():
            path = self.results.out / "runs" / run.run / "samples.jsonl.gz"
            if not path.exists():  # a published run keeps none of other people's benchmarks
                continue
            for task_id, own in pd.DataFrame(row.fields for row in read_records(path)).groupby("task_id", sort=False):
                if own["passed"].nunique() == 2:
                    _show(_two_programs(run.experiment, str(task_id), own))
                    return


def show_attempts(task: CodeTask, *answers: str) -> None:
    """Grade these answers in the sandbox, and display each program with its verdict."""
    with Grader() as grader:
        graded = grader.grade([task] * len(answers), answers)
    _show("\n".join(_attempt(one.code, one.verdict.error) for one in graded))


def _attempt(code: str, error: str) -> str:
    return markup.paragraph(f"This one fails ({error}):" if error else "This one passes:") + markup.program(code)


def _two_programs(experiment: str, task_id: str, samples: pd.DataFrame) -> str:
    failing, passing = (samples[samples["passed"] == passed].iloc[0] for passed in (False, True))
    parts = [markup.paragraph(f"The task `{task_id}`, and two programs that one trained model wrote for it.")]
    if experiment in KINDS and KINDS[experiment].shareable:  # a function's program holds its own request
        benchmark = Benchmark(Tasks(benchmark=experiment))
        parts.append(f"<blockquote>{markup.text(benchmark.request(benchmark.get(task_id)))}</blockquote>")
    return "\n".join([*parts, _attempt(failing["executed"], failing["error"]), _attempt(passing["executed"], "")])


def _show(page: str) -> None:
    if page:
        display(HTML(page))


def _show_figure(figure: Figure, alt: str) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=min(100, MOST_PIXELS / figure.get_figwidth()))
    display(Image(picture.getvalue(), alt=alt))
