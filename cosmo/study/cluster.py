"""Making a list of runs on a Ray cluster. Each node needs the kit installed, and its own way to the data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType

from cosmo.errors import CosmoError
from cosmo.run.record import RECORD
from cosmo.run.settings import Run
from cosmo.store.files import atomic, cache_dir
from cosmo.study.grid import Reports, memory_gb, shared_grader

_ADDRESSES = "COSMO_RAY_ADDRESS is ray://HOST:10001 from outside the cluster, and HOST:6379 on one of its nodes."
RETRIES = 3
CORES_FOR_A_MODEL = 2
_PASSED_ON = ("COSMO_DATA_DIR", "COSMO_ISOLATION")


@contextmanager
def _connected(address: str) -> Iterator[ModuleType]:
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


def run_on_ray(runs: dict[str, Run], out: Path, address: str) -> Reports:
    """A run's files come back to `out` as it finishes."""
    nodes = _nodes(address)
    with _connected(address) as ray:
        task = ray.remote(max_retries=RETRIES, max_calls=1)(_work)
        pending = {task.options(**resources(run, nodes)).remote(name, run): name for name, run in runs.items()}
        while pending:
            (ready,), _ = ray.wait(list(pending))
            name = pending.pop(ready)
            try:
                files = ray.get(ready)
            except ray.exceptions.RayError as error:
                yield name, getattr(error, "cause", error)
            else:
                _unpack(files, out / "runs" / name)
                yield name, 1.0


def resources(run: Run, nodes: list[dict[str, float]]) -> dict[str, float]:
    """What to reserve for a run: as much of its wishes as one node has, since a run cannot span two."""
    wanted: dict[str, float] = {
        "GPU": run.policy_kind.uses_gpu and run.device != "cpu",
        "memory": memory_gb(run) * 2**30,
        "CPU": run.policy_kind.threads or CORES_FOR_A_MODEL,
    }
    # A cluster with only a head may yet start a node, which is not known to have a GPU.
    working = [node for node in nodes if node.get("CPU")] or [wanted | {"GPU": 0}]
    gpus, memory, cpus = max([min(amount, node.get(kind, 0)) for kind, amount in wanted.items()] for node in working)
    return {"num_cpus": cpus, "num_gpus": int(gpus), "memory": int(memory)}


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


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    for name in sorted(files, key=lambda name: name == RECORD):
        with atomic(folder / name) as draft:
            draft.write_bytes(files[name])
