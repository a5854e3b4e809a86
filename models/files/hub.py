"""A repository on the Hugging Face Hub, and what Hugging Face's own cache holds of it already."""

import errno
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RevisionNotFoundError
from huggingface_hub.hf_api import RepoSibling
from tqdm import tqdm

from tokenwalk.models.errors import InputError, Option, TokenwalkError, reason
from tokenwalk.models.files.cache import Unreachable, unwritable
from tokenwalk.models.files.source import PINNED
from tokenwalk.models.model import ProgressCallback, Stopped

_BORROWED = threading.RLock()


class Hub:
    """Downloads into `folder`, all at one revision: the one given, the one in the name, the pinned one, or today's."""

    def __init__(
        self, name: str, revision: str | None, folder: Path, progress: ProgressCallback, main_file: str = "config.json"
    ) -> None:
        self.name = name
        model, _, named = name.partition("@")
        self._repository, pinned = PINNED.get(model, (model, None))
        self._aliases = (self._repository, model)  # that cache files a model under the name that it was asked by
        self._folder = folder
        self._progress = progress
        self._fetched: dict[str, Path] = {}
        self._offline: TokenwalkError | None = None
        self._files: dict[str, RepoSibling] = {}
        wanted = revision or named or pinned
        progress(f"Looking up {name}", 0, 0)
        try:
            with _our_settings():
                info = HfApi().model_info(self._repository, revision=wanted, files_metadata=True, timeout=10)
        except Exception as error:
            self._offline = self._explain(error)
            if not (path := self._in_snapshot(main_file, wanted)):
                raise self._offline from None
            self.revision = path.parents[main_file.count("/")].name
        else:
            self.revision = revision or (None if named else pinned) or str(info.sha)
            self._files = {sibling.rfilename: sibling for sibling in info.siblings or []}

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes of each file in the repository. Offline, none is known."""
        return {name: file.size or 0 for name, file in self._files.items()}

    def has(self, name: str) -> bool:
        return bool(self._in_snapshot(name, self.revision)) if self._offline else name in self._files

    def file(self, name: str, *, needed: bool = False) -> Path | None:
        if self._offline:
            if (path := self._in_snapshot(name, self.revision)) or not needed:
                return path
            raise self._offline
        is_fetched = name in self._fetched and self._fetched[name].exists()  # the cache clears its downloads
        if name in self._files and not is_fetched:
            self._fetched[name] = self._at_hand(self._files[name]) or self._download(name)
        return self._fetched.get(name)

    def _in_snapshot(self, name: str, revision: str | None) -> Path | None:
        found = (try_to_load_from_cache(alias, name, revision=revision) for alias in self._aliases)
        return next((Path(path) for path in found if isinstance(path, str)), None)

    def _at_hand(self, file: RepoSibling) -> Path | None:
        """The file in Hugging Face's cache, from this revision or, going by its hash, from any other."""
        digest = (file.lfs.sha256 if file.lfs else file.blob_id) or ""
        folders = [Path(constants.HF_HUB_CACHE, "models--" + alias.replace("/", "--")) for alias in self._aliases]
        blobs = [folder / "blobs" / digest for folder in folders if digest.isalnum()]
        for path in (self._in_snapshot(file.rfilename, self.revision), *blobs):
            if path and path.is_file() and file.size in (None, path.stat().st_size):
                return path
        return None

    def _download(self, name: str) -> Path:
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
            with _our_settings():
                path = hf_hub_download(
                    self._repository,
                    name,
                    revision=self.revision,
                    local_dir=self._folder,
                    tqdm_class=Bar,
                    force_download=bool(self._in_snapshot(name, self.revision)),  # or it would copy that damaged file
                )
        except Stopped:
            raise
        except Exception as error:
            raise self._explain(error) from None
        return Path(path)

    def _explain(self, error: Exception) -> TokenwalkError:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, RevisionNotFoundError):
            return InputError(f"{self.name}: huggingface.co has that model, but no such branch, tag or commit of it")
        if status in (401, 403, 404):
            return InputError(
                f"{self.name} is no folder here, and huggingface.co does not offer it (HTTP {status}). "
                "Check the name; a gated model needs a token in HF_TOKEN."
            )
        if status and (status == 429 or status >= 500):
            return TokenwalkError(f"huggingface.co cannot serve {self.name} now (HTTP {status}); try again later")
        if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            return unwritable(error)
        cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else f"{reason(error).splitlines()[0]:.120}"
        return Unreachable(
            f"cannot download {self.name} from huggingface.co ({cause}). ",
            "The first start needs the network: connect and try again, or copy the model's files here "
            "and give their folder as ",
            Option("model"),
            ".",
        )


@contextmanager
def _our_settings() -> Iterator[None]:
    """The library takes these only for the whole process, so they are lent for one call and then put back."""
    log = logging.getLogger("huggingface_hub")
    with _BORROWED, warnings.catch_warnings():
        level, xet, chunk = log.level, constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE
        untracked = constants.HF_HUB_DISABLE_TELEMETRY
        try:
            # Or it would tell the Hub what else is installed and running here, and keep a file on that in its cache.
            constants.HF_HUB_DISABLE_TELEMETRY = True
            # Its log and its warnings would write over the screen.
            log.setLevel(logging.CRITICAL)
            warnings.filterwarnings("ignore", module="huggingface_hub")
            # Xet reports progress from threads of its own, where `Stopped` cannot end the download.
            constants.HF_HUB_DISABLE_XET = True
            constants.DOWNLOAD_CHUNK_SIZE = 1 << 20  # between reports; its own 10 MB look like a hang on a slow link
            yield
        finally:
            log.setLevel(level)
            constants.HF_HUB_DISABLE_TELEMETRY = untracked
            constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE = xet, chunk
