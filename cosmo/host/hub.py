"""Reaching the Hugging Face Hub, or finding out within seconds that it cannot be reached."""

import hashlib
import threading
from functools import cache
from pathlib import Path

from cosmo.errors import CosmoError, Unavailable
from cosmo.store.damage import writing_to
from cosmo.store.files import digest, read_json

PROBE_SECONDS = 10
_MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_COPIES = ["consolidated*", "*/*"]  # the same weights again, for other libraries
GATED, UNKNOWN = "the Hub wants its terms accepted", "the Hub does not know it"
NO_SUCH_FILE = "the Hub answered 404"


def no_telemetry() -> None:
    """TRL reports each new trainer to the Hub. The Hub's client reads its variable once, when it is imported."""
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True


def unreachable(repo: str, filename: str, repo_type: str) -> str:
    """Why a file cannot be fetched, or '' if it can. The Hub's own clients retry for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    reason = [f"no answer from the Hub in {PROBE_SECONDS} seconds"]

    def probe() -> None:
        try:
            get_hf_file_metadata(hf_hub_url(repo, filename, repo_type=repo_type), timeout=PROBE_SECONDS)
            reason[0] = ""
        except RepositoryNotFoundError as error:
            reason[0] = GATED if isinstance(error, GatedRepoError) else UNKNOWN
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            reason[0] = f"the Hub answered {status}" if status else type(error).__name__

    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(PROBE_SECONDS)
    return reason[0]


def local_model(name: str) -> Path | None:
    """The folder of a model that is already on this machine, whichever program downloaded it."""
    from huggingface_hub import try_to_load_from_cache

    if (Path(name).expanduser() / "config.json").is_file():
        return Path(name).expanduser()
    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:  # it cannot be a name on the Hub
        return None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    index = folder / "model.safetensors.index.json"
    weights = set(read_json(index)["weight_map"].values()) if index.exists() else {"model.safetensors"}
    return folder if all((folder / file).exists() for file in weights) and any(folder.glob("tokenizer*")) else None


def check_model(name: str) -> None:
    if local_model(name):
        return
    path = Path(name).expanduser()
    if (path / "adapter_config.json").is_file():
        raise CosmoError(f"{name} holds an adapter, and not a whole model. Give it as --weights.")
    is_a_path = name.startswith(("/", ".", "~")) or name.count("/") > 1  # no name on the Hub is like that
    reason = "it is a path" if is_a_path else unreachable(name, "config.json", "model")
    if reason and path.exists():
        raise Unavailable(
            f"{name} is not a model's folder, since it holds no config.json. To go on from a finished run, give its "
            "own folder, as in --weights results/train/runs/<name>."
        )
    if is_a_path:
        raise Unavailable(f"There is no folder {name}. If the model has moved, give its new place as --model.")
    a_folder = "or give the path of a folder that holds the model"
    messages = {
        NO_SUCH_FILE: f"{name} has no config.json on the Hub. If it is an adapter, run "
        f"`hf download {name} --local-dir adapter` and give --weights adapter.",
        GATED: f"The model {name} is gated. Accept its terms at huggingface.co/{name}, and run `hf auth login`.",
        UNKNOWN: f"The model {name} cannot be reached: the Hub has no such model, or it is private. Check its name, "
        f"run `hf auth login`, {a_folder}.",
    }
    other = f"The model {name} cannot be reached ({reason}). Check its name and the connection to huggingface.co"
    if reason:
        raise Unavailable(messages.get(reason, f"{other}, {a_folder}."))


def model_folder(name: str) -> Path:
    """The model's folder, downloaded if need be."""
    from huggingface_hub import snapshot_download

    check_model(name)
    try:
        with writing_to(f"{name} to Hugging Face's cache (HF_HOME)"):
            folder = local_model(name) or Path(
                snapshot_download(name, allow_patterns=_MODEL_FILES, ignore_patterns=_COPIES)
            )
    except CosmoError:
        raise
    except Exception as error:
        raise Unavailable(f"The download of {name} failed ({type(error).__name__}). Try again.") from error
    if not any(folder.glob("*.safetensors")):
        raise Unavailable(f"The model {name} has no .safetensors weights. Convert it with save_pretrained.")
    return folder


def model_revision(name: str) -> str:
    """The Hub's commit for a downloaded model, and a checksum of the files for a user's folder."""
    folder = model_folder(name)
    return folder.name if folder.parent.name == "snapshots" else folder_checksum(folder)


def folder_checksum(folder: Path) -> str:
    """Of a model's or an adapter's files, wherever they lie."""
    files = sorted(path for pattern in _MODEL_FILES for path in folder.glob(pattern))
    return digest([_checksum(path, path.stat().st_mtime_ns) for path in files])


@cache
def _checksum(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
