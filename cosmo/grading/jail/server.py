"""The fork server: it loads libraries once, then answers each line of JSON on stdin from a confined child."""

import contextlib
import gc
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterable

from . import Config, Job, Reply, confine, named_files, python_tests, tables
from .cell import Cell, Runner


class Server:
    """Every program gets a process of its own, and an empty scratch folder."""

    def __init__(self, root: str, config: Config) -> None:
        self.config, self.scratch = config, tempfile.mkdtemp(dir=root)
        self.warm: Cell | None = None  # one that outlasts its job
        for name in config["preload"]:
            with contextlib.suppress(ImportError):  # the tasks that need it will say so
                importlib.import_module(name)
        move_in(self.scratch)  # once, for all its children
        # Rules take milliseconds to build, so children share them. But scikit-learn reads /proc/self, which only
        # a child can name: where that is loaded, each child builds its own.
        shares = config["libraries"] and not config["engine"] and "sklearn" not in sys.modules
        self.walls = self._walls() if shares else None

    def run(self, job: Job) -> Reply:
        with contextlib.closing(Cell(lambda: self._prepare(job), self.warm)) as cell:
            reply = cell.run(job)
        remove(entry.path for entry in os.scandir(self.scratch))
        return reply

    def _prepare(self, job: Job) -> Runner:
        confine.limit_size(self.config["memory"])
        if self.config["libraries"]:
            files = named_files.paths(job)
            walls = self.walls if self.walls and not files else self._walls("/proc/self", *files)
            walls.close_files()
            walls.close_calls()
        return tables.run_pandas if job.get("library") == "pandas" else python_tests.run

    def _walls(self, *also_read: str) -> confine.Walls:
        return confine.Walls(self.scratch, [os.environ["MPLCONFIGDIR"], *also_read])


class PipelineServer(Server):
    """Plain DataFrame programs, which can change no state, share a warm engine. Any other gets an engine of its own.

    An engine may read the files of one task, so only tasks that name the same files share it.
    """

    def __init__(self, root: str, config: Config) -> None:
        from . import allow_list, engines

        super().__init__(root, config)
        self.start, self.is_plain = engines.start, allow_list.is_plain
        self.warm_scratch, self.warm_files = tempfile.mkdtemp(dir=root), None

    def run(self, job: Job) -> Reply:
        if "entry_point" in job or not self.is_plain(job["code"]):  # tests are never plain
            return super().run(job | {"own_engine": True})
        if self.warm and job.get("files") != self.warm_files:
            self.warm.close()
            remove(entry.path for entry in os.scandir(self.warm_scratch))
        if self.warm and self.warm.alive:
            reply = self.warm.run(job)
            if self.warm.alive:
                return reply  # if the engine died, the blame may lie with earlier programs: try a new one
        self.warm, self.warm_files = Cell(lambda: self._prepare(job)), job.get("files")
        return self.warm.run(job)

    def _prepare(self, job: Job) -> Runner:
        scratch = self.scratch if job.get("own_engine") else self.warm_scratch
        move_in(scratch)
        return self.start(scratch, self.config, named_files.paths(job))


def move_in(scratch: str) -> None:
    os.chdir(scratch)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = scratch


def remove(paths: Iterable[str]) -> None:
    for path in list(paths):
        try:
            shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)
        except (OSError, RecursionError):  # folders made unreadable, or nested very deep
            subprocess.run(["chmod", "-R", "u+rwx", path], check=False, stdin=subprocess.DEVNULL)
            subprocess.run(["rm", "-rf", path], check=True, stdin=subprocess.DEVNULL)


def main() -> None:
    root, config = sys.argv[1], json.loads(sys.argv[2])
    sys.argv = ["solution.py"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # how the grader stops it, so never ignored
    confine.adopt_orphans()
    # Children get /dev/null as descriptors 0 and 1, so the protocol is out of their reach. A line is read only
    # when it is due and nothing is buffered, which keeps their sys.stdin empty.
    requests, server = open(0, "rb", closefd=False), None  # noqa: SIM115
    try:
        with contextlib.redirect_stdout(sys.stderr):
            if config["libraries"]:
                confine.load_libraries(config["libraries"])
            server = (PipelineServer if config["engine"] else Server)(root, config)
        gc.freeze()  # so that a child's collector does not copy the pages it shares with this process
        for line in requests:
            print(json.dumps(server.run(json.loads(line))), flush=True)
    except BrokenPipeError:
        pass
    except Exception:
        print(json.dumps({"fault": traceback.format_exc()[-2500:]}), flush=True)
    finally:
        if server and server.warm:
            server.warm.close()
        remove([root])
    os._exit(0)
