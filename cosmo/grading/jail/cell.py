"""One confined child process, watched from outside for time and memory."""

import contextlib
import json
import mmap
import os
import resource
import select
import signal
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from . import Job, Reply
from .confine import die_with_parent

Runner = Callable[[Job], Reply]
START_SECONDS = 300
_CALLER = os.getppid()  # the process that started this server
MAX_REPLY_BYTES = 32 * 2**20  # it has to hold the largest result of a job on a user's tables


class Cell:
    """Forks a child, which calls `prepare` to confine itself and then answers jobs with the runner it returns."""

    def __init__(self, prepare: Callable[[], Runner], sibling: "Cell | None" = None) -> None:
        jobs_out, self.jobs = os.pipe()
        self.replies, replies_in = os.pipe()
        self.pulse = memoryview(mmap.mmap(-1, 8)).cast("Q")  # shared: the child counts the calls of its program here
        self.alive, self.pid = True, os.fork()
        if self.pid == 0:
            spare = [fd for cell in (self, sibling) if cell and cell.alive for fd in (cell.jobs, cell.replies)]
            _serve(prepare, jobs_out, replies_in, self.pulse, spare)
        os.close(jobs_out)
        os.close(replies_in)
        # No untrusted code has run yet, so there is nothing to watch.
        in_time = select.select([self.replies], [], [], START_SECONDS)[0]
        said = os.read(self.replies, 1 << 16).decode() if in_time else f"it took over {START_SECONDS} s"
        if said != "ready":
            self.close()
            raise RuntimeError(f"the sandbox did not start: {said or 'it ended without a word'}")

    def run(self, job: Job) -> Reply:
        """Only a line that starts with the job's secret counts as its reply."""
        secret = os.urandom(16).hex()
        with contextlib.suppress(BrokenPipeError):
            _write(self.jobs, f"{secret} {json.dumps(job)}\n".encode())
        return self._wait(secret.encode(), job)

    def close(self) -> None:
        if self.alive:
            self.alive = False
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                while True:  # the child, and its JVM if it had one
                    os.waitpid(-self.pid, 0)
            os.close(self.jobs)
            os.close(self.replies)

    def _wait(self, secret: bytes, job: Job) -> Reply:
        started, (ran, queued) = time.monotonic(), self._clocks()

        def spent() -> float:  # a busy machine adds to the wall clock and to the queue alike
            now_ran, now_queued = self._clocks()
            return max(now_ran - ran, time.monotonic() - started - (now_queued - queued))

        received, calls, call_began = bytearray(), 0, 0.0
        while True:
            if select.select([self.replies], [], [], 0.05)[0]:
                chunk = os.read(self.replies, 1 << 16)
                if not chunk:
                    return self._stop("runtime_error", "the program exited before the tests ended")
                received += chunk
                del received[:-MAX_REPLY_BYTES]
                lines = received if b"\n" in chunk else b""  # a long reply is searched only once
                reply, complete, _ = lines.partition(secret)[2].partition(b"\n")
                if complete:
                    with contextlib.suppress(ValueError, TypeError):
                        return {**json.loads(reply), "seconds": spent()}
                    return self._stop("runtime_error", "the program broke the test harness")
            if os.getppid() != _CALLER:  # it was killed, and the program may have minutes left
                raise BrokenPipeError
            if self.pulse[0] != calls:
                calls, call_began = self.pulse[0], spent()
            if spent() > min(job["seconds"], call_began + float(job.get("call_seconds", "inf"))):
                return self._stop("timeout", "the program ran out of time")
            pages = _numbers(f"/proc/{self.pid}/statm")  # the second is how many are resident
            if pages and pages[1] * resource.getpagesize() > job["memory"]:
                return self._stop("resource_limit", "the program ran out of memory")

    def _stop(self, outcome: str, error: str) -> Reply:
        self.close()
        return {"outcome": outcome, "error": error}

    def _clocks(self) -> tuple[float, float]:
        """Seconds that the child's threads have run, and have waited for a core. Zeros where Linux does not say."""
        ran = queued = 0
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{self.pid}/task"):
                numbers = _numbers(f"/proc/{self.pid}/task/{thread}/schedstat")
                if numbers:
                    ran, queued = ran + numbers[0], queued + numbers[1]
        return ran / 1e9, queued / 1e9


def _numbers(path: str) -> list[int]:
    try:
        with open(path, "rb", buffering=0) as file:
            return [int(word) for word in file.read(256).split()]
    except OSError:
        return []


def _write(fd: int, data: bytes, write: Callable[[int, bytes], int] = os.write) -> None:
    while data:
        data = data[write(fd, data) :]


def _serve(prepare: Callable[[], Runner], jobs: int, replies: int, pulse: memoryview, spare: list[int]) -> NoReturn:
    leave, encode = os._exit, json.JSONEncoder(default=str).encode  # bound before a program can replace them
    try:
        os.setsid()
        die_with_parent()
        null = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2):
            os.dup2(null, fd)
        for fd in (null, *spare):
            os.close(fd)
        try:
            runner = prepare()
        except Exception:
            _write(replies, traceback.format_exc()[-1500:].encode(errors="replace"))
            raise
        _write(replies, b"ready")
        with open(jobs, "rb") as lines:
            for line in lines:
                secret, _, job = line.partition(b" ")
                _write(replies, secret + encode(runner(json.loads(job) | {"pulse": pulse})).encode() + b"\n")
    finally:
        leave(1)
