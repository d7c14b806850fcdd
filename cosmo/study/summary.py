"""Results as people read them: tables, and the notes that go beside them."""

import math
import textwrap
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cosmo.study import words
from cosmo.study.claims import ACTED_SHARE, CLAIMS, CLEAR_GAIN, measure, starved_queue
from cosmo.study.results import Results
from cosmo.study.stats import EQUAL, MIN_SEEDS, margin

FEWER, FASTER = CLAIMS["hallucination"]["figure"], CLAIMS["self_correction"]["figure"]
WIDTH = 118
Part: TypeAlias = str | pd.DataFrame | list[str]  # a paragraph, a table or a list


def title(claim: pd.Series) -> str:
    return CLAIMS[claim["claim"]]["title"]


def what_is_counted(claim: pd.Series) -> str:
    return words.METRICS[measure(CLAIMS[claim["claim"]], claim["tasks"])]


def what_was_run(results: Results) -> list[str]:
    """A line for each setting and each arm."""
    lines = [f"{name}: not run. {reason}" for name, reason in results.not_run.items()]
    for group in results.groups:
        about = words.SETTINGS.get("{experiment}/{setting}".format(**group.names), {}).get("about", "")
        seeds, programs = group.runs["seed"].nunique(), group.runs["executions"].max()
        size = f"{words.plural(seeds, 'seed')}, and {programs:,} programs graded in each run's training."
        lines.append(f"**{group.names['where']}.** {about} {size}")
    return lines + [f"`{arm}`: {words.ARMS.get(arm, 'An arm of your own.')}" for arm in results.arms]


def differences(results: Results, published: Results) -> pd.DataFrame:
    """For each experiment that both have, how these runs were made otherwise than the published ones."""
    lines = []
    for experiment, runs in results.runs.groupby("experiment", sort=False):
        others = published.runs[published.runs["experiment"] == experiment]
        if len(others):
            ours, theirs = _design(runs), _design(others)
            lines += [(words.setting(experiment), name, ours[name], theirs[name]) for name in ours]
    table = pd.DataFrame(lines, columns=["experiment", "differs in", "your runs", "the published study"])
    return table[table["your runs"] != table["the published study"]]


def _design(runs: pd.DataFrame) -> dict[str, str]:
    values = {
        "setting": runs["setting"].replace({"finish": "last lines", "whole": "whole functions"}),
        "model": runs["model"].map(lambda name: Path(name).name or "tiny"),
        "learner": runs["learner"],
        "arms": [runs["arm"].nunique()],
        "seeds": runs.groupby("setting")["seed"].nunique(),
        "programs in a run": runs.groupby("setting")["executions"].max(),
    }
    return {name: words.listed(sorted(set(own))) for name, own in values.items()}


def verdict_table(claims: pd.DataFrame) -> pd.DataFrame:
    """Rows of `Results.claims`, in words."""
    lines = []
    for _, row in claims.iterrows():
        claim, paper = CLAIMS[row["claim"]], row["paper"]
        line = {"Claim": title(row), "Setting": row["where"], "Tasks": row["tasks"], "Arm": row["arm"]}
        line |= {"Against": row["baseline"], "Measured": "-", "95% interval": "-", "Shown the answers": "-"}
        if row["n"]:
            sign = -1 if claim.get("higher_is_better") else 1
            low, high = sorted([sign * row["ci_low"], sign * row["ci_high"]])
            line["Measured"] = words.counted(sign * row["estimate"], what_is_counted(row), paper)
            line["95% interval"] = f"{_no_interval(row) or words.span(low, high, beside=paper)} ({_count(row)})"
        if math.isfinite(row["oracle"]):
            reach = "within reach" if row["within_reach"] else "out of reach"
            line["Shown the answers"] = f"{words.change(row['oracle'], beside=paper)}: {paper:.0%} is {reach}"
        line["Method acted"] = {True: "yes", False: "hardly"}.get(row["acted"], "-")
        lines.append(line | {"Verdict": row["verdict"]})
    table = pd.DataFrame(lines)
    idle = [name for name in ("Arm", "Against") if name in table and table[name].nunique() == 1]
    return table.drop(columns=idle).loc[:, lambda kept: (kept != "-").any()]


def effect_table(effects: pd.DataFrame) -> pd.DataFrame:
    """Rows of `Results.claims`, `.comparisons` or `.against`, as signed percentages: above zero is better."""
    names = [name for name in ("claim", "where", "tasks", "metric", "arm", "baseline") if name in effects]
    lines = []
    for _, row in effects.iterrows():
        paper = row.get("paper", math.nan)
        interval = _no_interval(row) or f"{_signed(row['ci_low'], paper)} to {_signed(row['ci_high'], paper)}"
        line = row[names].to_dict() | {"paper": _signed(paper), "improvement": _signed(row["estimate"], paper)}
        line |= {"95% interval": interval if row["n"] else "-", "n": _count(row)}
        line |= {"oracle": _signed(row.get("oracle", math.nan), paper)}
        lines.append(line | {name: row[name] for name in ("verdict", "finding") if name in row})
    return pd.DataFrame(lines).loc[:, lambda table: (table != "-").any()]


def _no_interval(row: pd.Series) -> str:
    return "" if math.isfinite(row["ci_low"]) else f"none: {row['why_unbounded']}"


def _signed(gain: float, paper: float = math.nan) -> str:
    if not math.isfinite(gain):
        return "-"
    if abs(gain) < 1e-4:
        return "0%"
    return f"+{words.percent(gain, paper)}" if gain > 0 else f"-{words.percent(-gain)}"


def _count(row: pd.Series) -> str:
    return words.plural(row["n"], row["unit"].removesuffix("s")) if row["n"] else "-"


def mean_table(runs: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Each arm's means over seeds, ± the 95% margin where there are three or more. `columns` gives each its title."""
    measured = {name: title for name, title in columns.items() if runs[name].notna().any()}
    lines = []
    for where, alike in runs.groupby("where", sort=False):
        for arm, own in alike.groupby("arm", sort=False):
            by_seed = own.groupby("seed")[list(measured)].mean()
            means = {title: _mean(by_seed[name]) for name, title in measured.items()}
            lines.append({"where": where, "arm": arm, "seeds": len(by_seed), **means})
    return pd.DataFrame(lines)


def _mean(values: pd.Series) -> str:
    known = values.dropna()
    if known.empty:
        return "-"
    digits = 0 if known.mean() >= 30 else 2 if known.mean() > 1 else 3  # 30 or more is a count, or seconds
    text = f"{known.mean():.{digits}f}" + (f" ± {margin(known):.{digits}f}" if len(known) >= MIN_SEEDS else "")
    return text if len(known) == len(values) else f"{text} (in {len(known)})"


def notes(results: Results, effects: pd.DataFrame) -> list[str]:
    """What to keep in mind beside these rows of claims or of comparisons."""
    lines = []
    for _, row in effects.iterrows():
        if row.get("reason"):
            lines.append(f"{row['where']}: {row['verdict']}. {row['reason']}")
        elif row.get("verdict") == "inconclusive" and row["detectable"] < 1:
            place = f"{row['where']}, {row['tasks']} tasks, {title(row).lower()}"
            lines.append(f"{place}: these runs could have detected an effect of {row['detectable']:.0%} or more.")
        if row.get("acted") is False:
            push = 0 if pd.isna(row["dream_weight_share"]) else row["dream_weight_share"]  # no night step was taken
            lines.append(
                f"{row['where']}: the method hardly acted. Its Dream Queue took {row['queued_share']:.0%} of the "
                f"failures, and had {push:.0%} of the weight in replay. We ask for {ACTED_SHARE:.0%} of each."
            )
    if "verdict" not in effects:
        lines += [starved_queue(group, arm) for group in results.groups for arm in group.by_arm]
        if (effects["finding"] == "inconclusive").any():
            lines.append(f"With fewer than {MIN_SEEDS} seeds, an interval over seeds is inconclusive.")
    elif effects["feedback_helps"].eq(False).any():
        unaided = "; ".join(effects[effects["feedback_helps"].eq(False)]["where"].unique())
        lines.append(
            f"Seeing its error saves the baseline under {CLEAR_GAIN:.0%} of its tries on: {unaided}. There, fewer "
            "failed repairs mean a better model, and not a use of the error."
        )
    scored = effects[effects["n"] > 0]
    for (where, arm, baseline), rows in scored.groupby(["where", "arm", "baseline"], sort=False):
        if (rows["why_unbounded"] == EQUAL).all():
            lines.append(
                f"{where}: {arm} and {baseline} got the very same scores, so there is no spread to make an interval "
                "from. Either their rules chose alike, or the runs were too short or too small to part them."
            )
    if (effects["unit"] == "tasks").any():
        lines.append("An interval over tasks leaves out the luck of the seed, so another seed may fall outside it.")
    if (effects["setting"] == "finish").any():
        lines.append('"Last lines" means that the model was given most of each solution, and wrote its end.')
    if len(results.left_out()):
        lines.append(f"Left out, since they could not be graded: {words.plural(len(results.left_out()), 'task')}.")
    lines.append("Programs are sampled at temperature 1, unless a column says greedy. New tasks were never trained on.")
    return [line for line in dict.fromkeys(lines) if line]


def claims_as_text(results: Results, claims: pd.DataFrame) -> list[Part]:
    """A table for each claim and pair of arms, narrow enough for a terminal, and last the notes."""
    parts: list[Part] = []
    for (claim, arm, baseline), rows in claims.groupby(["claim", "arm", "baseline"], sort=False):
        figure = f"{CLAIMS[claim]['figure']:.0%}" if "figure" in CLAIMS[claim] else "no figure"
        parts.append(f"{CLAIMS[claim]['title']} ({claim}): {arm} against {baseline}. The paper reports {figure}.")
        parts.append(effect_table(rows).drop(columns=["claim", "arm", "baseline", "paper"], errors="ignore"))
    control = ["The column oracle is the improvement from replaying the right answers: the room that there was."]
    return [*parts, notes(results, claims) + (control if claims["oracle"].notna().any() else [])]


def as_text(*parts: Part) -> str:
    def block(part: Part) -> str:
        if isinstance(part, pd.DataFrame):
            return part.to_markdown(index=False, tablefmt="simple", disable_numparse=True)
        lines, indent = ([part], "") if isinstance(part, str) else ([f"- {line}" for line in part], "  ")
        wrapper = textwrap.TextWrapper(WIDTH, "", indent, break_long_words=False, break_on_hyphens=False)
        return "\n".join(map(wrapper.fill, lines))

    return "\n\n".join(block(part) for part in parts if len(part))
