"""A study's answer, in a paragraph. The README, the notebooks and the commands share it, so they tell one story."""

import pandas as pd

from cosmo.study import words
from cosmo.study.claims import main_rows
from cosmo.study.results import Results
from cosmo.study.summary import FASTER, FEWER, title, what_is_counted

TESTED = ("reproduced", "smaller effect", "not reproduced", "inconclusive")  # the runs could test it


def rests_on(results: Results) -> pd.DataFrame:
    """What the answer rests on: the paper's two figures, on whole functions if any runs could test them there.

    Where a setting was run under both learners, the primary one decides.
    """
    rows = _tested_rows(results)
    whole = rows[rows["setting"] == "whole"]
    rows = whole if len(whole) else rows
    is_primary = rows["learner"] == results.questions.primary_learner
    return rows[is_primary | ~is_primary.groupby([rows["experiment"], rows["setting"]]).transform("any")]


def _paper_rows(results: Results) -> pd.DataFrame:
    return main_rows(results.claims).dropna(subset="paper")


def _tested_rows(results: Results) -> pd.DataFrame:
    rows = _paper_rows(results)
    return rows[rows["verdict"].isin(TESTED)]


def finding(results: Results) -> str:
    """The verdict and the two measurements."""
    every, rows = _paper_rows(results), rests_on(results)
    if not every["n"].any():
        return "These runs do not compare the paper's method with replaying at random."
    if rows.empty:
        return "These runs say nothing about the paper: the model passed or learned too little to test its method."
    said = ["We did not reproduce the paper's figures."]
    if won := _reproduced(rows):
        said = [f"We reproduced the paper's figure for {won}."]
    elif (rows["verdict"] == "inconclusive").all():
        said = ["These runs are too few to settle the paper's claims."]
    fewer, faster = (rows[rows["claim"] == name] for name in ("hallucination", "self_correction"))
    if gain := _by_tasks(fewer, "estimate", FEWER, " failing programs"):
        said.append(f"Compared with replaying at random, its method gave {gain},")
        said.append(f"where the paper reports {FEWER:.0%} fewer.")
    if gain := _by_tasks(faster, "estimate", FASTER, "", ("faster", "slower", "no faster")):
        said.append(f"Self-correction was {gain}, where the paper reports {FASTER:.0%} faster.")
    if won := _reproduced(every.drop(rows.index)):
        said.append(f"Elsewhere it reached the paper's figure for {won}.")
    return " ".join(said)


def answer(results: Results) -> str:
    """The finding, with what it cannot be read without."""
    rows, said = rests_on(results), [finding(results)]
    if len(rows):
        if (rows["setting"] == "whole").all():
            benchmarks = dict.fromkeys(where.partition(",")[0] for where in rows["where"])
            said.append(f"These scores are for whole functions, on {words.listed(benchmarks)}.")
        untested = _paper_rows(results).query("setting == 'whole' and verdict == 'not testable'")["where"].unique()
        said += [f"The runs on {where} could not test the method." for where in untested]
        said.append("The model trained on its practised tasks, and never saw the new ones.")
        fewer = rows[rows["claim"] == "hallucination"]
        if fewer["oracle"].dropna().any():
            said.append(f"One that was shown the right answers had {_by_tasks(fewer, 'oracle', FEWER, ' failures')}.")
        else:
            said.append("These runs do not show that any method could have reached the paper's figures.")
        if rows["acted"].notna().all():
            queued = " to ".join(dict.fromkeys(f"{share:.0%}" for share in rows["queued_share"].agg(["min", "max"])))
            how = "was at work" if rows["acted"].all() else "acted in part" if rows["acted"].any() else "hardly acted"
            said.append(f"The method {how}: it marked {queued} of the failures for five-fold replay.")
        models = results.runs[results.runs["where"].isin(rows["where"])]["model"].unique()
        sizes = [words.MODELS.get(model) for model in models]
        small = f", and trained small models: {words.listed(sizes)} weights" if all(sizes) else ""
        said.append(f"We had only the paper's abstract{small}.")
        said += _lesser_wins(results)
    if results.unfinished:
        said.append("These figures are interim: the study is unfinished.")
    return " ".join(said)


def _lesser_wins(results: Results) -> list[str]:
    """Clear gains that are short of the paper's figures, and its claims with no figure that held."""
    judged, said = main_rows(results.claims), []
    tested = _tested_rows(results)
    smaller = tested[tested["verdict"] == "smaller effect"]
    for _, row in smaller.nlargest(1, "estimate").iterrows():
        things = what_is_counted(row)
        said.append(f"It had a clear but smaller gain in {len(smaller)} of {len(tested)} comparisons, at most")
        said.append(f"{words.counted(row['estimate'], things, row['paper'])}: {row['where']}, {row['tasks']} tasks.")
    for _, row in judged[judged["paper"].isna() & (judged["verdict"] == "reproduced")].iterrows():
        said.append(f"The claim that {title(row).lower()} held, by {words.percent(row['estimate'])}: {row['where']}.")
    return said


def _reproduced(rows: pd.DataFrame) -> str:
    won = rows[rows["verdict"] == "reproduced"]
    return "; ".join(f"{title(row).lower()} on {row['where']}, {row['tasks']} tasks" for _, row in won.iterrows())


def _by_tasks(
    rows: pd.DataFrame, column: str, paper: float, things: str, ways: tuple[str, ...] = ("fewer", "more", "as many")
) -> str:
    """Such as '3% to 5% fewer failures on practised tasks and 2% more on new tasks'."""
    said: list[str] = []
    better, worse, level = ways
    for tasks in ("practised", "new"):
        gains = rows[rows["tasks"] == tasks][column].dropna()
        if len(gains):
            gain = _range(gains, paper, better, worse) if gains.any() else level
            said.append(f"{gain}{'' if said else things} on {tasks} tasks")
    return " and ".join(said)


def _range(gains: pd.Series, paper: float, better: str, worse: str) -> str:
    said = words.span(gains.min(), gains.max(), better, worse, paper)
    return f"from {said}" if gains.min() <= 0 <= gains.max() else said
