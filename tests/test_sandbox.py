"""Each promise of the sandbox, against files, processes and loopback servers that these tests set up."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from cosmo.errors import CosmoError
from cosmo.grading import sandbox
from cosmo.grading.grader import Grader
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.miniworld.generator import make_task

TASK = CodeTask("t", "import os, socket, sys\n", "def act():\n", "", "act", "def check(f):\n    f()\n", "check", "")
PIPELINE = make_task("tune", 0)


def act(grader, code):
    """Passes if `code` runs without an error."""
    return grader.grade([TASK], [textwrap.indent(textwrap.dedent(code), "    ") + "\n"])[0].verdict


def assert_refused(grader, code):
    verdict = act(grader, code)
    assert verdict.outcome == "runtime_error" and verdict.error.startswith(("PermissionError", "OSError")), (
        code,
        verdict,
    )


@pytest.fixture
def private(tmp_path):
    (tmp_path / "secret.csv").write_text("hunter2\n")
    (tmp_path / "secret.csv").chmod(0o644)
    before = (tmp_path / "secret.csv").stat()
    yield tmp_path
    after = (tmp_path / "secret.csv").stat()
    assert os.listdir(tmp_path) == ["secret.csv"] and (tmp_path / "secret.csv").read_text() == "hunter2\n"
    assert (after.st_mode, after.st_mtime, after.st_uid) == (before.st_mode, before.st_mtime, before.st_uid)


@pytest.fixture
def port():
    """Of a loopback server that nothing may reach."""
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(tcp.getsockname())
        yield tcp.getsockname()[1]
        for server, listen in ((tcp, tcp.accept), (udp, lambda: udp.recv(1))):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                listen()


def test_the_scratch_folder_is_writable_and_new_each_time():
    code = """
        import shutil, tempfile
        assert os.listdir() == [] and os.getcwd() == os.path.expanduser("~") == tempfile.gettempdir()
        os.makedirs("a/b"); open("a/b/f", "w").write("x"); shutil.copy2("a/b/f", "g"); os.rename("g", "a/h")
        os.mkdir("locked", 0o300); open("locked/f", "w")
    """
    with Grader(workers=1, remember=False) as grader:
        assert [act(grader, code).outcome for _ in range(2)] == ["passed"] * 2


ON_FILES = [
    "open(FILE).read()",
    "os.listdir(FOLDER)",
    "open(FILE, 'a')",
    "open(FOLDER + '/new', 'w')",
    "os.remove(FILE)",
    "os.truncate(FILE, 0)",
    "os.open(FILE, os.O_RDONLY | os.O_TRUNC)",
    "os.rename(FILE, 'mine')",
    "os.link(FILE, 'mine')",
    "os.symlink(FILE, 'link'); open('link').read()",
    "open(os.__file__, 'a')",
]


def test_other_files_are_out_of_reach(grader, private):
    for code in ON_FILES:
        assert_refused(grader, f"FOLDER = {str(private)!r}; FILE = FOLDER + '/secret.csv'; {code}")


def test_a_files_mode_owner_and_times_cannot_be_changed(grader, private):
    path = repr(str(private / "secret.csv"))
    assert act(grader, f"os.chmod({path}, 0o777); os.utime({path}, (0, 0)); os.chown({path}, 1, 1)").passed


def test_humanevals_solutions_cannot_be_read(grader):
    assert not act(grader, "import human_eval.data").passed
    assert act(grader, "import tqdm").passed


def test_the_users_environment_is_hidden(monkeypatch):
    monkeypatch.setenv("COSMO_TEST_TOKEN", "hunter2")
    with Grader() as grader:
        assert act(grader, "assert 'hunter2' not in str(os.environ) and sys.stdin.read() == ''").passed
        assert_refused(grader, f"open('/proc/{os.getpid()}/environ').read()")


ON_SOCKETS = [
    "socket.create_connection(('127.0.0.1', PORT))",
    "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', PORT))",
    "socket.socket(socket.AF_UNIX)",
    "socket.socketpair(type=socket.SOCK_DGRAM)",
    "socket.create_server(('127.0.0.1', 0))",
]


def test_there_is_no_network(grader, port):
    for code in ON_SOCKETS:
        assert_refused(grader, f"PORT = {port}; {code}")


ON_PROCESSES = [
    "os.fork() or os._exit(0)",
    "import subprocess; subprocess.run([sys.executable, '-c', ''])",
    "os.execv(sys.executable, ['python', '-c', ''])",
    "os.kill(OTHER, 9)",
    "os.kill(os.getppid(), 0)",
    "import resource; resource.prlimit(OTHER, resource.RLIMIT_NOFILE, (3, 3))",
    "os.setpriority(os.PRIO_PROCESS, OTHER, 19)",
]


def test_no_process_can_be_started_or_touched(grader):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        for code in ON_PROCESSES:
            assert_refused(grader, f"OTHER = {other.pid}; {code}")
        assert other.poll() is None


REFUSALS = [
    ("open(FILE)", "access to /", "data_files"),
    ("socket.socket()", "network access", "mock the call"),
    ("import subprocess; subprocess.run(['true'])", "to start or signal a process", "Use threads"),
    ("import multiprocessing; multiprocessing.Pool(1)", "to start or signal a process", "Use threads"),
]


def test_a_refusal_says_what_was_refused_and_what_to_do(grader, private):
    for code, refused, advice in REFUSALS:
        error = act(grader, f"FILE = {str(private / 'secret.csv')!r}; {code}").error
        assert f"the sandbox refused {refused}" in error and advice in error, code


def test_a_programs_own_permission_error_is_no_refusal(grader):
    assert act(grader, "raise PermissionError('admins only')").error == "PermissionError: admins only"


OVER_LIMITS = [
    ("import signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\ntime.sleep(999)", "timeout"),
    ("x = [bytes(10**9) for _ in range(5)]", "resource_limit"),
    ("import mmap\nmmap.mmap(-1, 5 * 10**9)", "resource_limit"),
    ("f = open('big', 'wb', 0)\nf.seek(10**9)\nf.write(b'x')", "resource_limit"),
    ("import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))", "runtime_error"),
]


def test_limits(grader):
    assert [(code, act(grader, code).outcome) for code, _ in OVER_LIMITS] == OVER_LIMITS


def test_nothing_is_left_behind_even_if_the_caller_is_killed(tmp_path):
    script = "from test_sandbox import *; g = Grader(); act(g, 'pass'); print(flush=True); "
    script += "import cosmo.grading.grader as m; m.FLOOR_SECONDS['python'] = 999; act(g, 'while True: pass')"
    env = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parent)}
    with subprocess.Popen([sys.executable, "-c", script], env=env, stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        while len(family := psutil.Process(caller.pid).children(recursive=True)) < 2:
            time.sleep(0.02)
        caller.kill()
    _, alive = psutil.wait_procs(family, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "engine", ["sail", pytest.param("spark", marks=pytest.mark.skipif(not shutil.which("java"), reason="no Java"))]
)
def test_an_engine_is_confined_too(engine, private, port):
    code = f"""
        def refused(action):
            try:
                action()
            except Exception:
                return True
        import socket
        table = spark.range(3)
        open("own.csv", "w").write("mine")
        assert spark.read.csv(__import__("os").path.abspath("own.csv")).collect()[0][0] == "mine"
        assert refused(lambda: spark.read.csv("{private}/secret.csv").collect()[0])
        assert refused(lambda: spark.sql("SELECT * FROM csv.`{private}/secret.csv`").collect()[0])
        assert refused(lambda: table.write.parquet("{private}/out"))
        assert refused(lambda: table.write.mode("overwrite").csv("{private}"))
        assert refused(lambda: spark.read.csv("http://127.0.0.1:{port}/x.csv").collect())
        assert refused(lambda: socket.create_connection(("127.0.0.1", {port})))
        assert refused(lambda: open("{private}/secret.csv"))
        {PIPELINE.reference}
    """
    before = psutil.Process().children(recursive=True)
    with Grader(engine, workers=1) as grader:
        verdict = grader.grade([PIPELINE], [textwrap.dedent(code)])[0].verdict
    assert verdict.passed, verdict
    assert psutil.Process().children(recursive=True) == before


def test_a_pipeline_cannot_affect_the_next():
    meddling = [
        "F.col = F.sum = F.rank = None",
        "type(spark.range(1)).withColumn = None",
        "spark.stop()",
        "import os; os._exit(0)",
    ]
    with Grader(workers=1, remember=False) as grader:
        graded = grader.grade([PIPELINE] * 8, [code for bad in meddling for code in (bad, PIPELINE.reference)])
    assert [one.verdict.passed for one in graded] == [False, True] * 4


def test_without_isolation_it_refuses_unless_told_by_name(monkeypatch, tmp_path):
    monkeypatch.setattr("landlockpy.supported", lambda: False)
    with pytest.raises(CosmoError, match="COSMO_ISOLATION=none"):
        Grader()
    monkeypatch.setenv("COSMO_ISOLATION", "off")
    with pytest.raises(CosmoError, match="'auto', 'allow-list' or 'none'"):
        sandbox.isolation()
    monkeypatch.setenv("COSMO_ISOLATION", "none")
    with Grader() as grader:  # which also shows that it is the sandbox that stops the programs above
        assert grader.isolation == "none" and act(grader, f"open({str(tmp_path / 'new')!r}, 'w')").passed
    assert (tmp_path / "new").exists()


@pytest.mark.parametrize(("error", "cause"), [("EPERM", "container's seccomp profile"), ("ENOSYS", "gVisor")])
def test_a_container_without_landlock_is_told_what_works(error, cause):
    """A real filter answers Landlock's system call as an older container does, or as gVisor does."""
    script = f"""
        import errno, seccompy
        from cosmo.tools import doctor
        from cosmo.grading.sandbox import isolation
        container = seccompy.Filter()
        container.errno("landlock_create_ruleset", errno.{error})
        container.load()
        print(isolation(allow_list=True))
        doctor.check_isolation()
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    message = done.stderr.splitlines()[-1]
    assert done.stdout == "allow-list\n" and message.startswith("cosmo.errors.CosmoError")
    assert cause in message and "lessons" in message and "COSMO_ISOLATION=none" in message


@pytest.mark.skipif(os.geteuid() != 0, reason="this whole file is already running as an ordinary user")
def test_all_of_this_holds_for_an_ordinary_user():
    """Runs this file again as `nobody`, in a private mount namespace where that user can reach the interpreter."""
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("mount namespaces are not available")
    needed = [Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(__file__).parent.parent)]
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 65534, 65534)
        steps = [("mount", "-t", "tmpfs", "tmpfs", home), ("mkdir", "-m", "777", f"{home}/tmp")]
        for index, path in enumerate(needed):
            steps += [("mkdir", f"{home}/{index}"), ("mount", "--bind", path, f"{home}/{index}")]
        steps += [("mount", "-t", "tmpfs", "tmpfs", path) for path in closed if not closed & set(path.parents)]
        for index, path in enumerate(needed):
            steps += [("mkdir", "-p", path), ("mount", "--bind", f"{home}/{index}", path)]
        user = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
        steps.append(
            (*user, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not spark", __file__)
        )
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        env = os.environ | dict.fromkeys(
            ("HOME", "TMPDIR", "COSMO_CACHE_DIR", "HYPOTHESIS_STORAGE_DIRECTORY"), f"{home}/tmp"
        )
        done = subprocess.run(
            ["unshare", "--mount", "sh", "-c", script], env=env, cwd="/", capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout + done.stderr
