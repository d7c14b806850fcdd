"""`python -m benchmarks`: run the benchmarks and write their tables."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import tyro

from benchmarks import arithmetic, generation, grading, overheads, training
from benchmarks.common import Detail, Race
from cosmo.errors import CosmoError, Unavailable, require
from cosmo.grading.sandbox import require_spark
from cosmo.store.files import check_writable
from cosmo.study.tables import write_csv

BENCHMARKS: dict[str, Callable[[], Iterator[Race | Detail]]] = {
    "processor": arithmetic.measure,
    "train": training.measure,
    "generate": generation.measure,
    "generate-llama-cpp": generation.measure_llama_cpp,
    "grade": grading.measure_python,
    "miniworld": grading.measure_pipelines,
    "overheads": overheads.measure,
}


def run(only: tuple[str, ...] = (), out: Path = Path("results/bench.csv")) -> None:
    """Time the kit beside the stock tools.

    Args:
        only: Some of processor, train, generate, generate-llama-cpp, grade, miniworld and overheads. By default all.
        out: Gets the table.
    """
    require(set(only) <= set(BENCHMARKS), f"the benchmarks are {', '.join(BENCHMARKS)}")
    check_writable(out)
    if not only or "miniworld" in only:
        require_spark()
    races, details = [], []
    for name in only or BENCHMARKS:
        print(f"Timing {name}...", flush=True)
        for row in _rows(name):
            if isinstance(row, Race):
                races.append(asdict(row) | {"speedup": row.ours / row.peer})
                print(
                    f"  {row.name}: {row.ours:.3g} against {row.peer:.3g} {row.unit}, {row.ours / row.peer:.1f}x",
                    flush=True,
                )
            else:
                details.append(asdict(row))
                print(f"    {row.name}: {row.value:.3g} {row.unit}", flush=True)
        # After each, so that one which fails does not cost those before it.
        write_csv(out, pd.DataFrame(races, columns=["name", "ours", "peer", "unit", "speedup"]))
        write_csv(out.with_stem(f"{out.stem}-details"), pd.DataFrame(details))
    print(f"Written to {out}")


def _rows(name: str) -> Iterator[Race | Detail]:
    """A peer or a model that this machine lacks costs only its own rows."""
    try:
        yield from BENCHMARKS[name]()
    except Unavailable as error:
        print(f"  {name} was not measured. {error}", flush=True)


if __name__ == "__main__":
    try:
        tyro.cli(run, prog="python -m benchmarks")
    except CosmoError as error:
        sys.exit(f"benchmarks: {error}")
