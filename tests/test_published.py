"""The committed study, and the docs that are generated."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest

from cosmo.arms import PARENT
from cosmo.grading.grader import Grader
from cosmo.run.settings import Evaluation
from cosmo.run.starts import load_policy
from cosmo.store.records import read_records
from cosmo.study import claims, tables
from cosmo.study.comparisons import compare_arms
from cosmo.study.experiments import Study
from cosmo.study.findings import findings
from cosmo.study.profile import EXPERIMENTS
from cosmo.study.publish import readme_blocks
from cosmo.study.results import CONTROLLED, PUBLISHED, Manifest, Results, manifest_path
from cosmo.tasks.miniworld.gallery import gallery
from cosmo.tasks.miniworld.generator import make_tasks

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def results():
    return Results(PUBLISHED)


@pytest.mark.parametrize("folder", [PUBLISHED, CONTROLLED], ids=["standard", "controlled"])
def test_the_readme_and_the_tables_are_in_step_with_the_runs(folder):
    """If this fails, run `make figures`."""
    results = Results(folder)
    for name, block in readme_blocks(results).items():
        assert f"<!-- {name} -->\n{block}<!-- /{name} -->" in (ROOT / "README.md").read_text()
    judged, figures = claims.judge(results), Study(results.profile, folder).figures
    assert list(pd.read_csv(folder / "claims.csv")["verdict"]) == list(judged["verdict"])
    for name, (_, table) in tables.tables(results, judged, compare_arms(results)).items():
        assert table.empty or tables.markdown(table) in (figures / f"{name}.md").read_text(), name


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_the_runs_are_those_that_the_standard_profile_would_make(results, monkeypatch, experiment):
    """If this fails, a change has renamed the runs, and `make publish` would make them all again."""
    if experiment == "bigcodebench" and not os.environ.get("COSMO_DATA_DIR"):
        pytest.skip("the study used the June 2024 file of BigCodeBench, not the Hub's")
    (revision,) = {record.provenance.model_revision for record in results.records.values()} - {None}
    monkeypatch.setattr("cosmo.run.identity.model_revision", lambda name: revision)
    monkeypatch.setattr("cosmo.study.experiments.check_model", lambda name: None)
    monkeypatch.setattr(Grader, "references", lambda self, tasks: {})  # all were gradable there
    assert set(Study("standard").named(experiment)) == set(Manifest.read(manifest_path(PUBLISHED, experiment)).runs)
    assert {path.name for path in (PUBLISHED / "runs").iterdir()} == set(results.records)


def test_the_controlled_studys_tiny_runs_are_those_that_its_profile_would_make(monkeypatch):
    monkeypatch.setattr("cosmo.study.experiments.check_model", lambda name: None)
    study, results = Study("controlled"), Results(CONTROLLED)
    for plans in study.profile.plans.values():
        plans[:] = [planned for planned in plans if not planned.run.model]
    planned = study.named("miniworld") | study.named("ablations")
    made = set(results.runs.query("setting in ('skills', 'drift')")["run"])
    assert made and made <= set(planned)


def test_the_controlled_studys_last_lines_have_the_settings_of_its_profile():
    """If this fails, another machine would make the published seeds again, and could not add to them."""
    results = Results(CONTROLLED, ["humaneval", "bigcodebench"])
    plans = Study("controlled").profile.plans
    for record in results.records.values():
        made = record.settings
        (run,) = [p.run for p in plans[made.benchmark] if (p.run.arm, p.run.seed) == (made.arm, made.seed)]
        assert (run.dtype, run.learning_rate, run.steps) == (made.dtype, made.learning_rate, made.steps)


@pytest.mark.parametrize("folder", [PUBLISHED, CONTROLLED], ids=["standard", "controlled"])
def test_the_arms_of_a_seed_had_one_start_and_one_budget(folder):
    for _, runs in Results(folder).groups():
        trained = runs.query("arm != 'untrained'")
        assert runs.groupby("seed")["start_checksum"].nunique().max() == trained["executions"].nunique() == 1
        assert trained.query("arm != 'grpo'")["optimizer_steps"].nunique() == 1


def test_ablations_are_tabled_beside_their_parents_on_the_same_seeds(results):
    _, table = tables.tables(results, claims.judge(results), compare_arms(results))["main_results"]
    block = table[table["where"].str.endswith("ablations' seeds")].set_index("arm")
    seeds = results.runs.query("arm == 'no-valence'")["seed"]
    parent = results.runs.query("arm == 'cosmocore' and start == 'undertrained'").set_index("seed")
    ablations = set(results.runs["arm"]) & set(PARENT)
    assert set(block.index) == ablations | {"cosmocore", "cosmocore-plus"} and len(ablations) == 17
    assert set(block["seeds"]) == {len(seeds)}
    assert block["hallucination_rate"]["cosmocore"].startswith(f"{parent['hallucination_rate'][seeds].mean():.3f}")


def test_the_parts_that_matter_are_named_from_the_runs():
    results = Results(PUBLISHED)
    for record in results.records.values():
        arm, seed = record["settings"]["arm"], record["settings"]["seed"]
        rate = {"no-pruning": 0.6, "plus-no-ageing": 0.25}.get(arm, 0.5)
        record.after.hallucination_rate = rate + (rate != 0.5) * seed / 1e5
    assert findings(compare_arms(results))[-1].endswith(
        "Of 10 ablations of `cosmocore`, clearly worse: `no-pruning` (-20%); clearly better: none. "
        "Of 7 ablations of `cosmocore-plus`, clearly worse: none; clearly better: `plus-no-ageing` (+50%)."
    )


def test_it_is_small_and_holds_no_weights_and_no_benchmark_text():
    files = [path for path in PUBLISHED.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 20e6
    for path in PUBLISHED.glob("runs/*/*"):
        assert path.name in ("run.json", "samples.jsonl.gz", "episodes.jsonl.gz")
        assert path.name == "run.json" or next(read_records(path)).task_id.startswith("miniworld/")


def test_the_controlled_study_is_small_and_its_kept_policies_can_be_tried():
    assert sum(path.stat().st_size for path in CONTROLLED.rglob("*") if path.is_file()) < 30e6
    kept = Results(CONTROLLED).runs.query("setting == 'drift' and seed == 0").set_index("arm")["run"]
    folders = {CONTROLLED / "runs" / kept[arm] for arm in ("uniform", "cosmocore", "lucid")}
    assert {path.parent for path in CONTROLLED.glob("runs/*/model")} == folders
    with Grader() as grader:
        for folder in folders:
            policy = load_policy(Evaluation(benchmark="miniworld", weights=folder, max_level=2), grader)
            attempts = policy.attempt(make_tasks("test", 20, 2), grader, seed=0, temperature=0)
            assert any(attempt.verdict.passed for attempt in attempts)


def test_the_gallery_is_the_generators():
    assert (ROOT / "docs" / "gallery.md").read_text() == gallery()


def test_the_docs_link_to_files_that_exist():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("cosmo/studies/*/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                anchor
            )
