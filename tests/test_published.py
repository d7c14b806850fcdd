"""The committed study, and what the README and the docs say of it."""

import re
import shlex

import pandas as pd
import pytest
from examples import ROOT, block

from cosmo.study.profile import load_profile
from cosmo.study.publish import readme_blocks
from cosmo.study.results import PUBLISHED, Results
from cosmo.study.tables import write_csv
from cosmo.tools.cli import main


@pytest.fixture(scope="module")
def results():
    return Results(PUBLISHED)


def test_the_readme_and_the_csv_files_are_in_step_with_the_runs(results, tmp_path):
    """If this fails, run `make figures`."""
    for name, text in readme_blocks(results).items():
        assert f"<!-- {name} -->\n{text}<!-- /{name} -->" in (ROOT / "README.md").read_text()
    for name in ("runs", "claims", "comparisons", "readings"):
        write_csv(tmp_path / "new.csv", getattr(results, name))
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new.csv"), pd.read_csv(PUBLISHED / f"{name}.csv"))


def test_the_runs_are_those_of_the_controlled_profile(results):
    def told(run, arm):
        return run.benchmark, run.start, run.learner, arm, run.seed, run.learning_rate, run.steps, run.task_count

    planned = {told(one.run, one.run.arm) for plans in load_profile("controlled").plans.values() for one in plans}
    made = {told(record.settings, record.settings.arm) for record in results.records.values()}
    assert made == planned and not results.unfinished
    assert {path.name for path in (PUBLISHED / "runs").iterdir()} == set(results.records)


def test_the_arms_of_a_seed_had_one_start_and_one_budget(results):
    for group in results.groups:
        trained = group.runs.query("arm != 'untrained'")
        assert group.runs.groupby("seed")["start_checksum"].nunique().max() == trained["executions"].nunique() == 1
        # Under `group`, a night with nothing to learn from is common, and is skipped.
        assert trained.query("arm != 'grpo' and learner == 'value'")["optimizer_steps"].nunique() <= 1


def test_it_is_small_and_holds_no_benchmark_text():
    assert sum(path.stat().st_size for path in PUBLISHED.rglob("*") if path.is_file()) < 25e6
    assert {path.parent.name.partition("-")[0] for path in PUBLISHED.glob("runs/*/*.gz")} == {"miniworld"}


def test_a_kept_policy_can_be_tried_as_the_docs_say(results, tmp_path, capsys):
    *command, pattern = shlex.split(block("docs/protocol.md", "sh", "--weights"))[1:]
    (weights,) = ROOT.glob(pattern)
    main([*command, str(weights), "--samples", "0", "--max-new-tokens", "64", "--out", str(tmp_path / "out.jsonl")])
    found = float(re.search(r"greedy pass@1: ([\d.]+)", capsys.readouterr().out)[1])
    assert found == pytest.approx(results.records[weights.parent.name].after.pass_at_1, abs=0.02)


def test_the_docs_link_to_files_and_headings_that_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, (page, target, anchor)


def test_the_code_names_only_docs_that_exist():
    for path in [*ROOT.glob("cosmo/**/*.py"), *ROOT.glob("cosmo/**/*.toml"), *ROOT.glob("notebooks/**/*.ipynb")]:
        for page in re.findall(r"docs/[\w-]+\.md", path.read_text()):
            assert (ROOT / page).exists(), (path, page)
