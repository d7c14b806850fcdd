"""The shortest true answer: what the paper claims, what a study found, and how sure that is."""

import pandas as pd

from cosmo.study.claims import CLAIMS
from cosmo.study.prose import words
from cosmo.study.results import Results
from cosmo.tasks.benchmark import place

FEWER, FASTER = CLAIMS["hallucination"]["figure"], CLAIMS["self_correction"]["figure"]
CLAIM = (
    "The paper CosmoCore (arXiv 2510.18895) trains a code model by trial and error, and has it dream: between tries, "
    "it replays past attempts. Each attempt is tagged with how bad it felt (valence) and how surprising it was "
    "(arousal). Bad surprises enter a Dream Queue and are replayed five-fold, while dull successes are dropped. The "
    f"paper reports {FEWER:.0%} fewer failing programs and {FASTER:.0%} faster self-correction."
)
MOST_ROWS = 8


def with_figures(judged: pd.DataFrame) -> pd.DataFrame:
    """The paper's method, on the two claims that have a figure."""
    return words.main_rows(judged).query("paper.notna() and n > 0")


def answer(judged: pd.DataFrame) -> list[str]:
    """Three sentences, or one where the method was never put to the test."""
    tested = with_figures(judged).query("verdict in @words.SETTLED")
    if with_figures(judged).empty:
        return ["These runs do not compare the paper's method with replaying at random."]
    if tested.empty:
        return ["These runs say nothing about the paper: the model passed or learned too little to test its method."]
    fewer = _range(tested.query("claim == 'hallucination'")["estimate"], "fewer", "more")
    faster = _range(tested.query("claim == 'self_correction'")["estimate"], "faster", "slower")
    return [
        f"{_overall(tested)}: compared with replaying at random, its method gave {fewer} failing programs, where the "
        f"paper reports {FEWER:.0%} fewer.",
        f"Self-correction was {faster}, where the paper reports {FASTER:.0%} faster.",
        _how_sure(tested),
    ]


def in_full(results: Results, judged: pd.DataFrame) -> str:
    """The answer, with a warning while the study lacks some of its runs."""
    said = " ".join(answer(judged))
    if not results.unfinished:
        return said
    counts = "; ".join(f"{place(name, '', '')} {made}" for name, made in results.unfinished.items())
    return f"{said} These figures are interim: the study is unfinished. Runs made: {counts}."


def _overall(tested: pd.DataFrame) -> str:
    reproduced = (tested["verdict"] == "reproduced").sum()
    if reproduced:
        return f"We reproduced the paper's figures in {reproduced} of {len(tested)} comparisons"
    if (tested["verdict"] == "inconclusive").all():
        return "These runs are too few to settle the paper's claims"
    return "We did not reproduce the paper's figures"


def _range(estimates: pd.Series, better: str, worse: str) -> str:
    """Such as '1% to 13% fewer', or 'up to 7% slower'."""
    low, high = (words.change(end, better, worse) for end in (estimates.min(), estimates.max()))
    if low == high:
        return f"no {better}" if low == "0%" else low
    if "0%" in (low, high):
        return f"up to {high if low == '0%' else low}"
    if low.endswith(better):
        return f"{low.split()[0]} to {high}"
    return f"between {low} and {high}"


def _how_sure(tested: pd.DataFrame) -> str:
    ruled_out = tested["verdict"].isin(["not reproduced", "smaller effect"])
    if not ruled_out.any():
        return f"None of these {len(tested)} comparisons rules the paper's figure out."
    text = f"In {ruled_out.sum()} of these {len(tested)} comparisons the evidence rules the paper's figure out"
    if tested["oracle"].isna().all():
        return f"{text}, but our models are small, and this study does not show that any method could have reached it."
    reached = (ruled_out & tested["within_reach"].eq(True)).sum() or "none"
    return f"{text}, and in {reached} of those a model that was shown the right answers did reach it."


def rule(judged: pd.DataFrame) -> str:
    text = "There is a row for each setting"
    if set(with_figures(judged)["tasks"]) <= {"new"}:
        return f"{text}, scored on tasks that the model never trained on."
    return (
        f"{text}. Of the tasks that the model practised and new ones, it shows those on which the positive control "
        "gained more, since they are the fairer test of the paper."
    )


def headline_rows(judged: pd.DataFrame) -> pd.DataFrame:
    """Both claims' rows, for the settings and the tasks that `rule` describes."""
    rows, keys = with_figures(judged), ["experiment", "setting", "variant"]
    by_room = rows.query("claim == 'hallucination'").sort_values("oracle", ascending=False, kind="stable")
    chosen = by_room.drop_duplicates(keys).sort_index().head(MOST_ROWS)
    return chosen[[*keys, "tasks"]].merge(rows)


def headline_table(judged: pd.DataFrame) -> pd.DataFrame:
    rows = headline_rows(judged)
    titles = {
        "hallucination": f"Failing programs (paper: {FEWER:.0%} fewer)",
        "self_correction": f"Failed tries at a fix (paper: {FASTER:.0%} fewer)",
    }
    lines: dict[str, dict[str, str]] = {}
    for row in rows.itertuples():
        name = words.setting_and_tasks(row, rows)
        measured = f": {words.change(row.estimate)} ({words.interval(row)})" if row.verdict in words.SETTLED else ""
        lines.setdefault(name, {"Setting": name})[titles[row.claim]] = row.verdict + measured
    return pd.DataFrame(lines.values()).fillna("not run")
