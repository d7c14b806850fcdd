"""Reaching the Hugging Face Hub, or finding out within seconds that it cannot be reached."""

import hashlib
import threading
from functools import cache
from pathlib import Path

from cosmo.errors import Unavailable
from cosmo.store.files import digest

PROBE_SECONDS = 10
_MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]


def no_telemetry() -> None:
    """TRL reports each new trainer to the Hub. The Hub's client reads its variable once, when it is imported."""
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True


def unreachable(repo: str, filename: str, repo_type: str) -> str:
    """Why a file cannot be fetched, or '' if it can. The Hub's own clients retry for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    reason = [f"no answer from the Hub in {PROBE_SECONDS} seconds"]

    def probe() -> None:
        try:
            get_hf_file_metadata(hf_hub_url(repo, filename, repo_type=repo_type), timeout=PROBE_SECONDS)
            reason[0] = ""
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            reason[0] = f"the Hub answered {status}" if status else type(error).__name__

    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(PROBE_SECONDS)
    return reason[0]


def local_model(name: str) -> Path | None:
    """The folder of a model that is already on this machine."""
    from huggingface_hub import snapshot_download

    if (Path(name).expanduser() / "config.json").is_file():
        return Path(name).expanduser()
    try:
        folder = Path(snapshot_download(name, allow_patterns=_MODEL_FILES, local_files_only=True))
    except (OSError, ValueError):
        return None
    return folder if any(folder.glob("*.safetensors")) and any(folder.glob("tokenizer*")) else None


def check_model(name: str) -> None:
    reason = "" if local_model(name) else unreachable(name, "config.json", "model")
    if reason:
        raise Unavailable(
            f"The model {name} cannot be reached ({reason}). Check its name and the connection to huggingface.co, "
            "or give the path of a folder that holds the model."
        )


def model_folder(name: str) -> Path:
    """The model's folder, downloaded if need be."""
    from huggingface_hub import snapshot_download

    check_model(name)
    try:
        folder = local_model(name) or Path(snapshot_download(name, allow_patterns=_MODEL_FILES))
    except Exception as error:
        raise Unavailable(f"The download of {name} failed ({type(error).__name__}). Try again.") from error
    if not any(folder.glob("*.safetensors")):
        raise Unavailable(f"The model {name} has no .safetensors weights. Convert it with save_pretrained.")
    return folder


def model_revision(name: str) -> str:
    """The Hub's commit for a downloaded model, and a checksum of the files for a user's folder."""
    folder = model_folder(name)
    if folder.parent.name == "snapshots":
        return folder.name
    files = sorted(path for pattern in _MODEL_FILES for path in folder.glob(pattern))
    return digest([_checksum(path, path.stat().st_mtime_ns) for path in files])


@cache
def _checksum(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
