"""Where a model's files come from: a folder, or a repository on the Hugging Face Hub."""

import errno
import hashlib
import json
import logging
import os
import re
import warnings
from pathlib import Path
from typing import Any, Protocol

from tokenwalk.models.errors import InputError, Option, TokenwalkError, reason
from tokenwalk.models.files.cache import unwritable
from tokenwalk.models.model import Progress, Stopped

DEFAULT = "gpt2"
PINNED = {
    "gpt2": ("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"),
    "distilgpt2": ("distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa"),
}


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def canonical(name: str) -> str:
    """The one name for a model: a short name, a Hub id, a folder's absolute path, or a URL."""
    if is_url(name):
        return name.rstrip("/")
    for short, (repository, _) in PINNED.items():
        if name in (short, repository):
            return short
    if name and os.path.isdir(folder := os.path.expanduser(name)):
        return os.path.realpath(folder)
    if re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", name, re.ASCII) and not re.search(r"--|\.\.|[.-](/|$)", name):
        return name
    raise InputError(
        Option("model"), f": {name!r} is not {' or '.join(PINNED)}, a Hub id (owner/name), a folder or a URL"
    )


class Source(Protocol):
    name: str
    revision: str

    def file(self, name: str) -> Path | None:
        """A local copy of the file, or None if the model has no such file."""
        ...


def read_json(source: Source, name: str) -> dict[str, Any]:
    """A JSON object from the model's files; empty if there is no such file."""
    path = source.file(name)
    try:
        value = json.loads(path.read_bytes()) if path else {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} of {source.name} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{name} of {source.name} is not a JSON object")
    return value


class Folder:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            used = [
                path
                for path in sorted(Path(name).iterdir())
                if (path.suffix in (".json", ".safetensors", ".jinja") or path.name == "merges.txt") and path.is_file()
            ]
            stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in used]
        except OSError as error:
            raise InputError(f"cannot read {reason(error)}") from None
        self.revision = hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]

    def file(self, name: str) -> Path | None:
        path = Path(self.name, name)
        try:
            if not path.is_file():
                return None
            path.open("rb").close()  # a later failure would be blamed on the cache
        except OSError as error:
            raise InputError(f"cannot read {reason(error)}") from None
        return path


class Hub:
    """Downloads into `folder`, all at one revision: the pinned one, the one given, or today's."""

    def __init__(self, name: str, revision: str | None, folder: Path, progress: Progress) -> None:
        from huggingface_hub import HfApi

        _configure_hub_library()
        self.name = name
        self._repository, revision = PINNED.get(name, (name, revision))
        self._folder = folder
        self._progress = progress
        progress(f"Looking up {name}", 0, 0)
        try:
            info = HfApi().model_info(self._repository, revision=revision, timeout=10)
        except Exception as error:
            raise self._explain(error) from None
        self.revision = revision or str(info.sha)
        self._files = {sibling.rfilename for sibling in info.siblings or []}
        self._fetched: dict[str, Path] = {}

    def file(self, name: str) -> Path | None:
        if name in self._files and name not in self._fetched:
            self._fetched[name] = self._download(name)
        return self._fetched.get(name)

    def _download(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download
        from tqdm import tqdm

        progress, label = self._progress, f"Downloading {self.name}: {name}"

        progress(label, 0, 0, once=True)

        class Bar(tqdm):  # type: ignore[type-arg]
            monitor_interval = 0

            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(total=options.get("total"), initial=options.get("initial", 0), disable=True)

            def update(self, n: float | None = 1) -> None:
                self.n += n or 0
                progress(label, int(self.n), int(self.total or 0), once=True)

        try:
            path = hf_hub_download(
                self._repository, name, revision=self.revision, local_dir=self._folder, tqdm_class=Bar
            )
        except Stopped:
            raise
        except Exception as error:
            raise self._explain(error) from None
        return Path(path)

    def _explain(self, error: Exception) -> TokenwalkError:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            return InputError(
                f"{self.name} is no folder here, and huggingface.co does not offer it (HTTP {status}). "
                "Check the name; a gated model needs a token in HF_TOKEN."
            )
        if status and (status == 429 or status >= 500):
            return TokenwalkError(f"huggingface.co cannot serve {self.name} now (HTTP {status}); try again later")
        if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            return unwritable(error)
        return TokenwalkError(
            f"cannot download {self.name} from huggingface.co ({reason(error).splitlines()[0]:.120}). "
            "The first start needs the network: connect and try again, or copy the model's files here "
            "and give their folder as ",
            Option("model"),
            ".",
        )


def _configure_hub_library() -> None:
    from huggingface_hub import constants

    # Its log and its warnings would write over the screen.
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="huggingface_hub")
    # Xet reports progress from threads of its own, where `Stopped` cannot end the download.
    constants.HF_HUB_DISABLE_XET = True
    constants.DOWNLOAD_CHUNK_SIZE = 1 << 20  # bytes between reports; its own 10 MB look like a hang on a slow link
