"""The server for machines with no isolation. It runs what the allow-list admits, and needs no fork."""

import json
import os
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Callable

import psutil

from . import Job, Reply


def _answer(run: Callable[[Job], Reply], job: Job) -> Reply:
    """A thread cannot be stopped, so after a program that goes over a limit the server must end."""
    replies, started = [], time.monotonic()
    thread = threading.Thread(target=lambda: replies.append(run(job)), daemon=True)
    thread.start()
    while True:
        thread.join(0.05)
        if replies:
            return {**replies[0], "seconds": time.monotonic() - started}
        if time.monotonic() - started > job["seconds"]:
            return {"outcome": "timeout", "error": "the program ran out of time", "last": True}
        if psutil.Process().memory_info().rss > job["memory"]:
            return {"outcome": "resource_limit", "error": "the program ran out of memory", "last": True}


def main() -> None:
    root, protocol, sys.stdout = sys.argv[1], sys.stdout, sys.stderr
    try:
        from .allow_list import refusal  # in here, so that a missing library is reported
        from .pipelines import runner
        from .session import connect, serve_sail

        run = runner(connect(serve_sail()))
        for line in sys.stdin:
            job = json.loads(line)
            reply = refusal(job["code"], job["tables"]) or _answer(run, job)
            print(json.dumps(reply, default=str), file=protocol, flush=True)
            if "last" in reply:
                break
    except Exception:
        print(json.dumps({"fault": traceback.format_exc()[-2500:]}), file=protocol, flush=True)
    finally:
        os.chdir(os.path.dirname(root))  # Windows cannot remove the working directory
        shutil.rmtree(root, ignore_errors=True)
        os._exit(0)
