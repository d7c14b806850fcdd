"""The `cosmo` command. A subcommand's docstring is its help, so it waits with any slow import until it runs."""

import os
import signal
import sys
from pathlib import Path

import tyro
from tyro.conf import OmitArgPrefixes

from cosmo.errors import CosmoError, require
from cosmo.grading.grader import Grader
from cosmo.run.compare import compare_files
from cosmo.run.evaluate import evaluate
from cosmo.run.grade import grade_file
from cosmo.run.recipe import Training
from cosmo.run.settings import Evaluation
from cosmo.run.weights import note_on_seen_tasks
from cosmo.store.damage import writing_to
from cosmo.tasks.finishing import Ending
from cosmo.tools.doctor import doctor
from cosmo.tools.lab import lab, prefetch


def train(run: OmitArgPrefixes[Training], out: Path = Path("results/train")) -> None:
    """Train one arm with one seed, and say what changed.

    Args:
        out: The results folder. The run gets a folder of its own under `runs` in it.
    """
    from cosmo.run.identity import Identity

    is_main = os.environ.get("RANK", "0") == "0"
    with Grader(run.engine, run.python, allow_list=run.policy_kind.plain_programs) as grader:
        if is_main:
            print("Checking the tasks, and loading the libraries", file=sys.stderr, flush=True)
        identity = Identity.of(run, grader)  # finds bad input before the slow imports
        warning = note_on_seen_tasks(run.weights, [task.task_id for task in identity.held_out])
        if warning and is_main:
            print(f"{warning} Keep the --fold and the --seed of their run to avoid that.", file=sys.stderr)
        from cosmo.run import train
        from cosmo.tools.account import account

        folder = train.train(run, out, grader, verbose=True)
    if is_main:
        print(f"\n{account(folder)}")


def prompt(settings: OmitArgPrefixes[Evaluation], task_id: str | None = None) -> None:
    """Print a prompt just as the model gets it. Its stop strings go to stderr.

    Args:
        task_id: By default the benchmark's first task.
    """
    from cosmo.run.starts import tokenizer_of

    benchmark = settings.kind(settings)
    task = benchmark.get(task_id or benchmark.example_id)
    if isinstance(task, Ending):
        settings.finish = task.lines
    elif settings.finish:
        endings = benchmark.posed(task, settings)
        require(endings, f"{task.task_id} cannot be finished: it needs a reference of two lines or more.")
        task = endings[-1]
    prompter = benchmark.prompter(settings, tokenizer_of(settings))
    print(prompter.prompt(task), end="", flush=True)
    print(f"\n\nStop strings: {list(prompter.stop_strings)}", file=sys.stderr)


def reproduce(
    profile: str = "quick",
    out: Path | None = None,
    claim: str | None = None,
    setting: str | None = None,
    seeds: tuple[int, ...] = (),
    arm: str | None = None,
) -> str:
    """Run a study's notebooks, and print the claims table. Or rerun one claim alone.

    Args:
        profile: smoke, quick, standard, controlled, full, or the path of a TOML file or of a study's folder.
        out: The results folder. By default results/<profile>, or results/<profile>-<claim>-<setting>.
        claim: Make only this claim's runs: hallucination, self_correction, valence_exploration or pruning_efficiency.
        setting: With `claim`: a start of Mini-World, a benchmark's name, `finish` or `whole`. By default all.
        seeds: With `claim`: these in place of the profile's.
        arm: With `claim`: judge this arm in place of the paper's, if the study does so too.
    """
    if claim:
        from cosmo.study.one_claim import reproduce_claim

        return reproduce_claim(profile, claim, setting, seeds, arm, out)
    require(not (setting or seeds or arm), "--setting, --seeds and --arm need a --claim, such as --claim hallucination")
    from cosmo.study.reproduce import reproduce

    return reproduce(profile, out)


def figures(profile: str | None = None, out: Path | None = None) -> str:
    """Redraw a study's tables, figures and report from its results, with no training.

    Args:
        profile: The profile that was run. With neither flag, the published study and results/quick are redrawn.
        out: Its results folder. By default results/<profile>.
    """
    from cosmo.study.reproduce import redraw

    return redraw(profile, out)


def publish(
    benchmarks: tuple[str, ...] = (),
    starts: tuple[str, ...] = (),
    seeds: tuple[int, ...] = (),
    profile: str = "controlled",
) -> str:
    """For maintainers: make the runs that a study's published folder lacks, add them to it, and redraw it.

    Args:
        benchmarks: Only these. By default all.
        starts: Only these. By default all.
        seeds: Only these. By default all.
        profile: The study. `controlled` is in results/published, and any other in results/published-<name>.
    """
    from cosmo.study.publish import publish, published_folder
    from cosmo.study.reproduce import redraw
    from cosmo.study.runner import Study

    study = Study(profile)
    publish(study, published_folder(study), benchmarks, starts, seeds)
    return redraw(profile, published_folder(study))


def main(args: list[str] | None = None) -> None:
    commands = (reproduce, figures, lab, train, evaluate, grade_file, compare_files, prompt, doctor, prefetch, publish)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stopped command tidies up
    try:
        with writing_to("the results, the cache or a temporary file"):
            report = tyro.extras.subcommand_cli_from_dict(
                {command.__name__.partition("_")[0]: command for command in commands},
                prog="cosmo",
                description="Test, learn and use CosmoCore's affective dream replay.",
                args=args,
            )
            if report:
                print(report)
    except CosmoError as error:
        sys.exit(f"cosmo: {error}")
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        if not error.filename:
            raise
        sys.exit(f"cosmo: {error.filename}: {error.strerror}")
    except KeyboardInterrupt:
        resumes = (args or sys.argv[1:])[:1] in (["reproduce"], ["train"], ["grade"], ["publish"])
        advice = "Finished work is kept, and the same command resumes." if resumes else "Run it again from the start."
        print(f"\ncosmo: interrupted. {advice}", file=sys.stderr)
        sys.exit(130)
