"""The stock graders, run as their users run them, but behind walls as tight as they can bear."""

import contextlib
import datetime
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cosmo.grading.jail import Job, Reply, confine
from cosmo.grading.jail.cell import Cell, Runner
from cosmo.grading.sandbox import MEMORY_BYTES, environment, find_java, isolation

WORKERS = 2


def ask(peer: str, job: Job) -> Reply:
    """Run the job in a new process, which sees nothing of the user's environment."""
    java = find_java() if peer == "stock-pyspark" else None
    config = {"peer": peer, "java": java, "walled": isolation() != "none"}
    with tempfile.TemporaryDirectory(prefix="cosmo-peer-") as scratch:
        done = subprocess.run(
            [sys.executable, "-B", "-m", "benchmarks.peers", json.dumps(config)],
            input=json.dumps({"seconds": 1800, "memory": MEMORY_BYTES} | job),
            env=environment(scratch) | {"PYTHONPATH": str(Path(__file__).resolve().parents[1])},
            cwd=scratch,
            capture_output=True,
            text=True,
        )
    return {"error": done.stderr[-1500:]} if done.returncode else json.loads(done.stdout)


def _enter(scratch: str, config: dict[str, Any], also_read: list[str], grants: tuple[str, ...]) -> None:
    if config["walled"]:
        walls = confine.Walls(scratch, also_read, grants)
        walls.close_files()
        walls.close_calls()


def human_eval(scratch: str, config: dict[str, Any]) -> Runner:
    from human_eval.execution import check_correctness

    confine.limit_size(MEMORY_BYTES)
    _enter(scratch, config, [], ("fork", "unix", "listen", "connect"))

    def run(job: Job) -> Reply:
        started = time.perf_counter()
        with ThreadPoolExecutor(WORKERS) as pool:  # as in its `evaluate_functional_correctness`, with its timeout
            results = list(pool.map(lambda sample: check_correctness(*sample, timeout=3.0), job["samples"]))
        return {"passed": [result["passed"] for result in results], "elapsed": time.perf_counter() - started}

    return run


def pyspark(scratch: str, config: dict[str, Any]) -> Runner:
    """Local PySpark needs loopback connections, so it is given only programs from the kit's own generator."""
    from pyspark.sql import SparkSession, Window, functions

    from cosmo.grading.jail.engines import SPARK_TUNING
    from cosmo.grading.jail.pipelines import plain_value

    java_home = os.path.dirname(os.path.dirname(config["java"]))
    os.environ |= {"JAVA_HOME": java_home, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    os.environ["JAVA_TOOL_OPTIONS"] = f"-Djava.io.tmpdir={scratch} -Duser.home={scratch} -XX:-UsePerfData"
    readable = ["/usr", "/bin", "/etc", "/proc", java_home, sys.prefix, sys.base_prefix]
    _enter(scratch, config, readable, ("fork", "exec", "tcp", "unix", "listen", "connect", "groups"))

    def run(job: Job) -> Reply:
        spark = SparkSession.builder.config(map=SPARK_TUNING if job["tuned"] else {}).getOrCreate()

        def execute(program: Job) -> Reply:
            names = {name: _table(spark, table, job["tuned"]) for name, table in program["tables"].items()}
            names |= {"F": functions, "Window": Window}
            try:
                exec(program["code"], names)
                rows = [[plain_value(value) for value in row] for row in names["result"].collect()]
                return {"columns": names["result"].columns, "rows": rows, "seconds": 0.0}
            except Exception as error:
                return {"outcome": "runtime_error", "error": str(error)[:200]}

        with ThreadPoolExecutor(WORKERS) as pool:
            list(pool.map(execute, job["warm_up"]))
            started = time.perf_counter()
            replies = list(pool.map(execute, job["programs"]))
        return {"replies": replies, "elapsed": time.perf_counter() - started}

    return run


def _table(spark: Any, table: dict[str, Any], as_values: bool) -> Any:
    kinds = list(table["columns"].values())
    if not as_values:
        rows = [
            [datetime.date.fromisoformat(v) if v and kind == "date" else v for v, kind in zip(row, kinds, strict=True)]
            for row in table["rows"]
        ]
        return spark.createDataFrame(rows, ", ".join(f"{name} {kind}" for name, kind in table["columns"].items()))
    literal = {"bigint": "{}L", "string": "'{}'", "date": "DATE'{}'"}
    values = (
        ", ".join("NULL" if v is None else literal[kind].format(v) for v, kind in zip(row, kinds, strict=True))
        for row in table["rows"]
    )
    return spark.sql(f"SELECT * FROM VALUES ({'), ('.join(values)}) AS t({', '.join(table['columns'])})")


def main() -> None:
    config, job = json.loads(sys.argv[1]), json.load(sys.stdin)
    prepare = {"stock-human-eval": human_eval, "stock-pyspark": pyspark}[config["peer"]]
    confine.adopt_orphans()
    with contextlib.closing(Cell(lambda: prepare(os.getcwd(), config))) as cell:
        print(json.dumps(cell.run(job)))


if __name__ == "__main__":
    main()
