"""Finding HumanEval and BigCodeBench: in COSMO_DATA_DIR if that is set, else on the Hub."""

import gzip
import hashlib
import importlib.metadata
import os
import zlib
from functools import cache
from pathlib import Path

from cosmo.errors import CosmoError, Unavailable
from cosmo.host.hub import unreachable
from cosmo.store.files import cache_dir, write_jsonl

HUMANEVAL_SHA256 = "1d49078ba3e2b196b9344535bef34a43021f038fad9561d6ee7c53450609a6a2"
#: The file's name in COSMO_DATA_DIR, and its repository and split on the Hub.
HUB = {
    "HumanEval": ("openai/openai_humaneval", "test"),
    "BigCodeBench": ("bigcode/bigcodebench", "v0.1.4"),
    "BigCodeBench-Hard": ("bigcode/bigcodebench-hard", "v0.1.4"),
}


def locate(name: str) -> tuple[Path, str]:
    """The file that holds a benchmark's tasks, and where it came from."""
    folder = os.environ.get("COSMO_DATA_DIR")
    if folder:
        if not Path(folder).expanduser().is_dir():
            raise Unavailable(f"COSMO_DATA_DIR is {folder}, which is not a folder. Correct it or unset it.")
        for suffix in (".jsonl.gz", ".jsonl", ".json", ".parquet"):
            path = Path(folder, name + suffix).expanduser()
            if path.is_file():
                return path, f"COSMO_DATA_DIR/{path.name}"
    repo, split = HUB[name]
    copy = cache_dir("data") / f"{name}-{split}.jsonl.gz"
    reason = "" if _is_whole(copy) else _download(repo, split, copy)
    if not reason:
        return copy, f"hub:{repo}:{split}"
    if name == "HumanEval":
        return _from_wheel(), "wheel:human-eval-1.0.3"
    raise Unavailable(
        f"{name} cannot be reached ({reason}). Connect to huggingface.co, or set COSMO_DATA_DIR to a folder "
        f"that holds {name}.jsonl.gz (an export of {repo})."
    )


def _is_whole(copy: Path) -> bool:
    """A copy that is not is downloaded again. Gzip ends with a checksum, so any damage shows."""
    try:
        return bool(gzip.decompress(copy.read_bytes()))
    except (OSError, EOFError, zlib.error):
        return False


@cache  # one try for each process
def _download(repo: str, split: str, copy: Path) -> str:
    reason = unreachable(repo, "README.md", "dataset")
    if reason:
        return reason
    import datasets

    try:
        write_jsonl(copy, datasets.load_dataset(repo, split=split))
    except Exception as error:
        return f"{type(error).__name__} while downloading"
    return ""


def _from_wheel() -> Path:
    path = Path(str(importlib.metadata.distribution("human-eval").locate_file("human_eval/data/HumanEval.jsonl.gz")))
    if hashlib.sha256(gzip.decompress(path.read_bytes())).hexdigest() != HUMANEVAL_SHA256:
        raise CosmoError(f"{path} is not OpenAI's HumanEval: its SHA-256 differs. Reinstall human-eval==1.0.3.")
    return path
