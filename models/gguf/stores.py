"""The GGUF files on this machine: those used before, and Ollama's and LM Studio's, whose folders are only read."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tokenwalk.models.errors import InputError, Option, reason
from tokenwalk.models.files.cache import CacheEntry, cached_names
from tokenwalk.models.files.source import OLLAMA, canonical, is_gguf

DOWNLOADED = "gguf"  # the part of a cache entry that holds a file from the Hub
_SERVICE = Path("/usr/share/ollama/.ollama/models")  # where Ollama's Linux service keeps its store
_LAYER = "application/vnd.ollama.image."
_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")


class _Layer(msgspec.Struct, rename="camel"):
    media_type: str
    digest: str


class _Manifest(msgspec.Struct):
    layers: list[_Layer] | None = None
    config: _Layer | None = None


class _Config(msgspec.Struct):
    renderer: str = ""  # names a chat format that is built into Ollama


@dataclass(frozen=True)
class StoredModel:
    name: str  # as `--model` takes it
    place: str  # "cache", "file", "Ollama" or "LM Studio"
    size: int  # bytes


@dataclass(frozen=True)
class OllamaModel:
    file: Path
    caveat: str  # what Ollama would do otherwise in a chat, if anything
    parameters: dict[str, object]  # those of its Modelfile


def shards(first: str) -> list[str]:
    """Return the names of a model's files. A large one is split, as NAME-00001-of-00003.gguf and so on."""
    if not (split := _SHARD.fullmatch(first)):
        return [first]
    return [f"{split[1]}-{index:05}-of-{split[3]}.gguf" for index in range(1, max(int(split[3]), 1) + 1)]


def stored_models() -> list[StoredModel]:
    """Return the GGUF models that need no download. No GGUF file is opened."""
    found = {}
    for name in filter(is_gguf, cached_names()):
        with suppress(OSError):
            if os.path.isabs(name):
                found[name] = StoredModel(name, "file", sum(map(os.path.getsize, shards(name))))
            elif (CacheEntry(name).folder / DOWNLOADED).is_dir():
                found[name] = StoredModel(name, "cache", CacheEntry(name).size())
    for name, (store, manifest) in _manifests().items():
        with suppress(InputError, OSError):
            found[name] = StoredModel(name, "Ollama", _read(name, store, manifest).file.stat().st_size)
    for path in sorted(Path(os.path.expanduser("~/.lmstudio/models")).glob("*/*/*.gguf")):
        parts = shards(str(path))
        if parts[0] == str(path) and "mmproj" not in path.name.lower():  # that is the image encoder of another file
            with suppress(OSError):
                found[parts[0]] = StoredModel(parts[0], "LM Studio", sum(map(os.path.getsize, parts)))
    return list(found.values())


def ollama_model(name: str) -> OllamaModel:
    """Find `ollama:NAME:TAG` in Ollama's store. As in Ollama, letter case does not matter."""
    manifests = _manifests()
    for known, (store, manifest) in manifests.items():
        if known.lower() == name.lower():
            return _read(name, store, manifest)
    has = f"It has {', '.join(manifests):.300}." if manifests else "Pull it with Ollama, or set OLLAMA_MODELS."
    raise InputError(f"{name} is not in Ollama's store ({' or '.join(map(str, _stores()))}). {has}")


def _stores() -> list[Path]:
    if named := os.environ.get("OLLAMA_MODELS"):
        return [Path(os.path.expanduser(named))]
    return [Path(os.path.expanduser("~/.ollama/models")), _SERVICE]


def _manifests() -> dict[str, tuple[Path, Path]]:
    """Return each model's store and manifest, by its name."""
    found: dict[str, tuple[Path, Path]] = {}
    for store in _stores():
        with suppress(OSError):
            for path in sorted(store.glob("manifests/*/*/*/*")):  # host, namespace, model and tag
                with suppress(InputError):
                    name = canonical(f"{OLLAMA}{'/'.join(path.parts[-4:-1])}:{path.name}")
                    found.setdefault(name, (store, path))
    return found


def _read(name: str, store: Path, path: Path) -> OllamaModel:
    def blob(layer: _Layer) -> Path:
        if not re.fullmatch("sha256:[0-9a-f]{64}", layer.digest):
            raise InputError(f"Ollama's manifest {path} is damaged: {layer.digest!r:.80} is not a digest")
        return store / "blobs" / layer.digest.replace(":", "-")

    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
        config = msgspec.json.decode(blob(manifest.config).read_bytes(), type=_Config) if manifest.config else _Config()
        layers = {layer.media_type.removeprefix(_LAYER): layer for layer in manifest.layers or ()}
        written = blob(layers["params"]).read_bytes() if "params" in layers else b"{}"
        parameters = msgspec.json.decode(written, type=dict[str, object])
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"Ollama's manifest {path} cannot be read: {reason(error)}") from None
    if "model" not in layers or "adapter" in layers:
        fault = "has a LoRA adapter, which is not applied here" if "model" in layers else "has no GGUF file here"
        raise InputError(f"{name} {fault}. Run it on Ollama, and pass ", Option("model"), " http://HOST:PORT.")
    own = {
        "template": "template" in layers or config.renderer,
        "system prompt": "system" in layers,
        "opening turns": "messages" in layers,
    }
    differences = " and ".join(what for what, differs in own.items() if differs)
    caveat = f"Ollama would use its own {differences} for {name}; here a chat has only the GGUF file's template."
    return OllamaModel(blob(layers["model"]), caveat if differences else "", parameters)
