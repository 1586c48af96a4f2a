"""The files of a `local/` model, from a folder or from the Hugging Face Hub."""

import logging
from contextlib import nullcontext
from fnmatch import fnmatch
from pathlib import Path

from benchledger.domain.errors import InputError
from benchledger.llm.keys import quotable
from benchledger.llm.sources import digest

# What decides the answers. Repositories also hold the same weights in other formats.
_NEEDED = [
    "*.safetensors",
    "*.safetensors.index.json",
    "added_tokens.json",
    "chat_template.*",
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tekken.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
]
_NOT_NEEDED = ["*/*", "consolidated*"]


def locate(name: str, base: Path, revision: str | None) -> Path:
    """The folder that holds the model. A folder wins over a repository of the same name."""
    folder = base / Path(name).expanduser()
    if not folder.is_dir():
        if name.count("/") != 1 or name.startswith((".", "/", "~")):
            raise InputError(
                f"There is no folder {folder.resolve()}. Write local/FOLDER, "
                "or local/OWNER/NAME for a repository on Hugging Face."
            )
        folder = _download(name, revision)
    for needed in ("config.json", "*.safetensors"):
        if not any(folder.glob(needed)):
            raise InputError(
                f"{name} has no {needed}. local/ needs a model in the Transformers layout, "
                "with safetensors weights."
            )
    return folder.resolve()


def hashes(folder: Path) -> dict[str, str]:
    files = [file for file in sorted(folder.iterdir()) if _is_needed(file.name)]
    try:
        return {file.name: _sha256(file) for file in files}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _download(repository: str, revision: str | None) -> Path:
    """Where the Hub cannot be reached, its client answers from the cache."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        first_time = try_to_load_from_cache(repository, "config.json", revision=revision) is None
        with nullcontext() if first_time else disable_progress_bars():
            folder = snapshot_download(
                repository, revision=revision, allow_patterns=_NEEDED, ignore_patterns=_NOT_NEEDED
            )
    except Exception as error:  # The client raises its own errors, httpx's and the system's.
        raise InputError(
            f"{repository} is not a folder here, and cannot be fetched from Hugging Face "
            f"({quotable(str(error))}). Check the name and the network. "
            "A gated model needs HF_TOKEN."
        ) from None
    return Path(folder)


def _is_needed(name: str) -> bool:
    wanted = any(fnmatch(name, pattern) for pattern in _NEEDED)
    return wanted and not any(fnmatch(name, pattern) for pattern in _NOT_NEEDED)


def _sha256(file: Path) -> str:
    # The Hub's cache names each large file by its SHA-256, which saves reading gigabytes.
    blob = file.resolve()
    return blob.name if blob.parent.name == "blobs" and len(blob.name) == 64 else digest(file)
