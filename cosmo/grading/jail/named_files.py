"""Putting the files that a task names where its program looks for them. The walls decide what it may read."""

import os

from . import Job


def paths(job: Job) -> list[str]:
    return [file["path"] for file in job.get("files", ())]


def link(job: Job, inside: str = "") -> None:
    """Call it behind the walls, so that no name can make a link outside the scratch folder.

    The working folder moves down as far as a name such as ../data needs, and then to a new one called `inside`.
    """
    files = sorted(job.get("files", ()), key=lambda file: file["name"])  # a folder before what is in it
    depth = max((file["name"].split(os.sep).count("..") for file in files), default=0)
    for folder in filter(None, [*["work"] * depth, inside]):
        os.mkdir(folder)
        os.chdir(folder)
    for file in files:
        if not os.path.lexists(file["name"]):
            os.makedirs(os.path.dirname(file["name"]) or ".", exist_ok=True)
            os.symlink(file["path"], file["name"])
