"""Running the benchmarks and writing their tables."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from cosmo.errors import Unavailable, require
from cosmo.grading.spark import require_spark
from cosmo.store.files import check_writable
from cosmo.study.tables import write_csv
from cosmo.tools.bench import arithmetic, generation, grading, overheads, training
from cosmo.tools.bench.common import Detail, Race

BENCHMARKS = {
    "processor": arithmetic.measure,
    "train": training.measure_whole,
    "train-finish": training.measure_finishing,
    "memory": training.measure_memory,
    "generate": generation.measure,
    "generate-llama-cpp": generation.measure_llama_cpp,
    "grade": grading.measure_python,
    "miniworld": grading.measure_pipelines,
    "overheads": overheads.measure,
}


def run(only: Sequence[str], out: Path) -> None:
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
    write_csv(out, pd.DataFrame(races, columns=["name", "ours", "peer", "unit", "speedup"]))
    write_csv(out.with_stem(f"{out.stem}-details"), pd.DataFrame(details))
    print(f"Written to {out}")


def _rows(name: str) -> Iterator[Race | Detail]:
    """A peer or a model that this machine lacks costs only its own rows."""
    try:
        yield from BENCHMARKS[name]()
    except Unavailable as error:
        print(f"  {name} was not measured. {error}", flush=True)
