"""A pool of fork servers that run untrusted code under operating-system isolation (see `jail`)."""

import json
import os
import queue
import re
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from cosmo.errors import CosmoError, GraderFault, Unavailable
from cosmo.grading.jail import Config, Job, Reply
from cosmo.grading.progress import Progress
from cosmo.host.machine import cores
from cosmo.store.files import cache_dir

MEMORY_BYTES = 2 * 2**30
ALLOW_LIST = "allow-list"
_BOOT = "import sys; sys.path[0] = sys.argv.pop(1); import jail.{0}; del sys.path[0]; jail.{0}.main()"
_REMEDY = (
    "Use Linux 5.13 or later with Landlock enabled (on Windows: WSL 2; on macOS: a container). "
    "COSMO_ISOLATION=allow-list runs Mini-World alone, in plain DataFrame syntax. In a container, or on a Linux or "
    "macOS machine, that you can afford to lose, COSMO_ISOLATION=none runs generated code with your own rights."
)


def isolation(allow_list: bool = False) -> str:
    """The isolation that programs get here. With none to be had this refuses, unless the user has opted out.

    A caller that runs only the tiny policy's kind of program may accept the `allow_list` in its place.
    """
    choice = os.environ.get("COSMO_ISOLATION") or "auto"
    if choice not in ("auto", "none", ALLOW_LIST):
        raise CosmoError(f"COSMO_ISOLATION must be 'auto', '{ALLOW_LIST}' or 'none', not {choice!r}.")
    if choice == ALLOW_LIST or (choice == "none" and hasattr(os, "fork")):
        return choice
    missing = why_no_isolation()
    if not missing:
        import landlockpy

        return f"landlock-{landlockpy.abi_version()}+seccomp"
    if allow_list:
        return ALLOW_LIST
    raise CosmoError(f"Generated code cannot be isolated here, so it will not be run: {missing}. {_REMEDY}")


def why_no_isolation() -> str:
    """What this machine lacks, or ''."""
    if sys.platform != "linux":
        return "this is not Linux"
    import landlockpy
    import seccompy

    for name, library in (("Landlock", landlockpy), ("seccomp", seccompy)):
        try:
            if not library.supported():
                return f"the kernel has no {name}, as under gVisor or where it is switched off"
        except OSError as error:
            return f"{name}'s system calls are refused ({error.strerror}), as by a container's seccomp profile"
    return ""


def check_runnable(walls: str, engine: str | None) -> None:
    """With no engine, the programs are Python's."""
    if walls == ALLOW_LIST and engine != "sail":
        raise Unavailable(f"With no isolation, only Mini-World on Sail can be run. {_REMEDY}")


def require_spark() -> None:
    """Apache Spark needs Java, and the jars that the `pyspark` package has and `pyspark-client` lacks."""
    package = find_spec("pyspark")
    if not (package and package.origin and any(Path(package.origin).parent.glob("jars/spark-core*.jar"))):
        raise Unavailable("Apache Spark is not installed. Install it with `pip install '.[spark]'`.")
    find_java()


def find_java() -> str:
    """The path of a Java that Spark 4 can use."""
    remedy = "Install Java 17 or 21 (environment.yml brings one) and put it on PATH or in JAVA_HOME."
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if not java:
        raise Unavailable(f"Apache Spark needs Java, and there is none {f'in {home}' if home else 'on PATH'}. {remedy}")
    said = subprocess.run([java, "-XshowSettings:properties", "-version"], capture_output=True, text=True).stderr
    version, real_home = re.search(r'version "(\d+)', said), re.search(r"java\.home = (.+)", said)
    if not version or int(version[1]) < 17:
        found = f"is version {version[1]}" if version else "does not run"
        raise Unavailable(f"Apache Spark needs Java 17 or later, and {java} {found}. {remedy}")
    return os.path.realpath(f"{real_home[1]}/bin/java" if real_home else java)


class Sandbox:
    """Runs jobs on up to `workers` servers, each started when it is first needed."""

    def __init__(
        self, walls: str, workers: int | None, python: str, preload: Sequence[str] = (), engine: str | None = None
    ) -> None:
        self.walls, self.python, self.engine, libraries = walls, python, engine, None
        if walls not in ("none", ALLOW_LIST):
            import landlockpy

            libraries = str(Path(landlockpy.__file__).parent.parent)
        java = find_java() if engine == "spark" else ""
        self.config = Config(libraries=libraries, preload=list(preload), engine=engine, java=java, memory=MEMORY_BYTES)
        self.workers = workers or cores()
        self._idle: queue.LifoQueue[subprocess.Popen[bytes]] = queue.LifoQueue()
        self._servers: list[subprocess.Popen[bytes]] = []
        weakref.finalize(self, _stop, self._servers)

    def run(self, jobs: Sequence[Job], progress: Progress | None = None) -> list[Reply]:
        """The reply to each job, in order."""
        threads = ThreadPoolExecutor(self.workers)
        try:
            reply = (lambda job: progress.reply(job, self.engine, self._run)) if progress else self._run
            return list(threads.map(reply, jobs))
        except KeyboardInterrupt:  # the programs under way may have minutes left
            threads.shutdown(wait=False, cancel_futures=True)
            if self.walls != ALLOW_LIST:
                for server in self._servers:
                    server.send_signal(signal.SIGINT)
            threads.shutdown()
            self.close()
            raise
        finally:
            threads.shutdown(cancel_futures=True)

    def close(self) -> None:
        _stop(self._servers)
        self._idle = queue.LifoQueue()

    def _run(self, job: Job) -> Reply:
        try:
            server = self._idle.get_nowait()
        except queue.Empty:
            server = self._start()
        assert server.stdin and server.stdout
        limits = {"memory": MEMORY_BYTES, "walled": bool(self.config["libraries"])}
        with suppress(BrokenPipeError):  # it may have said why
            server.stdin.write(json.dumps(limits | job).encode() + b"\n")
            server.stdin.flush()
        reply = json.loads(server.stdout.readline() or '{"fault": "its server ended without a word"}')
        if "fault" in reply:
            raise GraderFault(f"The grader failed, using {self.python}: {reply['fault']}")
        if "last" not in reply:
            self._idle.put(server)
        return reply

    def _start(self) -> subprocess.Popen[bytes]:
        check_runnable(self.walls, self.engine)
        boot = _BOOT.format("portable" if self.walls == ALLOW_LIST else "server")
        if self.engine:  # PySpark takes a __main__ with no file for a doctest, and exits silently if it lacks a library
            boot = f"__file__ = 'jail'; {boot}"
        root = tempfile.mkdtemp(prefix="cosmo-sandbox-")
        server = subprocess.Popen(
            [self.python, "-B", "-c", boot, str(Path(__file__).parent), root, json.dumps(self.config)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=root,
            env=environment(root),
            start_new_session=True,
        )
        self._servers.append(server)
        return server


def environment(home: str) -> dict[str, str]:
    """All that a program sees: nothing of the user's own."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "MALLOC_ARENA_MAX"), "1")
    user_packages = site.ENABLE_USER_SITE and site.getusersitepackages() in sys.path
    return {
        "PATH": os.defpath,
        "HOME": home,
        "TMPDIR": home,
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",
        "MPLBACKEND": "Agg",
        "MPLCONFIGDIR": str(cache_dir("matplotlib").resolve()),  # its list of fonts takes seconds to build
        "JOBLIB_MULTIPROCESSING": "0",
        **threads,
        **({"SYSTEMROOT": os.environ["SYSTEMROOT"], "USERPROFILE": home} if os.name == "nt" else {}),
        **({"PYTHONUSERBASE": site.getuserbase()} if user_packages else {}),
    }


def _stop(servers: list[subprocess.Popen[bytes]]) -> None:
    """A server ends at the end of its input, and takes its children and its folder with it."""
    while servers:
        server = servers.pop()
        try:
            server.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            server.kill()
