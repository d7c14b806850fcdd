"""Making a list of runs on a Ray cluster. Each node needs the kit installed, and its own way to the data."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cosmo.errors import CosmoError
from cosmo.run.record import RECORD
from cosmo.run.settings import Run
from cosmo.store.files import atomic, cache_dir
from cosmo.study.grid import BAR, memory_gb, shared_grader

_ADDRESSES = "COSMO_RAY_ADDRESS is ray://HOST:10001 from outside the cluster, and HOST:6379 on one of its nodes."
RETRIES = 3
CORES_FOR_A_MODEL = 2
_PASSED_ON = ("COSMO_DATA_DIR", "COSMO_ISOLATION")


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import ray
    except ImportError:
        raise CosmoError("COSMO_RAY_ADDRESS is set, but Ray is not installed: pip install '.[ray]'") from None
    passed_on = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    try:
        ray.init(address, runtime_env={"env_vars": passed_on}, logging_level="ERROR")
    except ConnectionError as error:
        raise CosmoError(f"Ray cannot be reached at {address} ({error}). {_ADDRESSES}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


@cache
def _nodes(address: str) -> list[dict[str, float]]:
    with _connected(address) as ray:
        return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def placed(run: Run, address: str) -> Run:
    """A run's device and dtype are in its name, so `auto` is settled here, by what the cluster has."""
    if run.device == "cpu" or not resources(run, _nodes(address))["num_gpus"]:
        return replace(run, **vars(replace(run, device="cpu").compute))
    return replace(run, device="cuda", dtype="float32" if run.dtype == "float32" else "bfloat16")


def run_on_ray(runs: Sequence[tuple[str, Run]], out: Path, address: str, title: str) -> None:
    """`runs` pairs each folder's name with its settings. A run's files come back to `out` as it finishes."""
    nodes = _nodes(address)
    with _connected(address) as ray:
        task = ray.remote(max_retries=RETRIES, max_calls=1)(_work)
        pending = {task.options(**resources(run, nodes)).remote(name, run): name for name, run in runs}
        for _ in tqdm(range(len(runs)), title, bar_format=BAR, smoothing=0):
            (ready,), _ = ray.wait(list(pending))
            _unpack(ray.get(ready), out / "runs" / pending.pop(ready))


def resources(run: Run, nodes: list[dict[str, float]]) -> dict[str, float]:
    """What to reserve for a run: a GPU if it can use one and there is one, and never more than a node has."""
    most = {kind: max(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU", "memory")}
    return {
        "num_cpus": min(run.policy_kind.threads or CORES_FOR_A_MODEL, most["CPU"] or 1),
        "num_gpus": min(1, most["GPU"]) if run.policy_kind.uses_gpu and run.device != "cpu" else 0,
        "memory": int(min(memory_gb(run) * 2**30, most["memory"])),
    }


def _work(name: str, run: Run) -> dict[str, bytes]:
    """A retry on the same node resumes from its checkpoint."""
    import shutil

    import ray

    context = ray.get_runtime_context()
    os.environ["COSMO_CORES"] = str(int(context.get_assigned_resources()["CPU"]))
    if not ray.get_gpu_ids():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from cosmo.run.train import train

    out = cache_dir("ray", context.get_task_id())
    with shared_grader(run.engine, run.python) as grader:
        folder = train(run, out, grader)
    if folder.name != name:
        raise CosmoError(f"A node made {folder.name} in place of {name}: its kit, data or model is not the driver's.")
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}
    shutil.rmtree(out)
    return files


def _unpack(files: dict[str, Any], folder: Path) -> None:
    for name in sorted(files, key=lambda name: name == RECORD):
        with atomic(folder / name) as draft:
            draft.write_bytes(files[name])
