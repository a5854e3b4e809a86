"""The optional config file. It changes the app only, never a command's results."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenwalk.engine.limits import THREADS
from tokenwalk.engine.sampling.sampler import Sampler, random_seed
from tokenwalk.engine.text.files import Warn, decode, read_file, unix_lines
from tokenwalk.models.errors import InputError
from tokenwalk.models.files.source import DEFAULT
from tokenwalk.models.load import PRECISIONS, Choice

THEMES = ("auto", "dark", "light")
_KEYS = ("model", "precision", "threads", "theme", "sampler", "keys")
_NAMED_KEY = re.compile(
    r"((ctrl|alt|shift)\+)*(enter|space|tab|escape|backspace|delete|insert|home|end|page(up|down)|up|down|left|right"
    r"|f([1-9]|1[0-9]|2[0-4]))|((ctrl|alt)\+)+[a-z]"
)


@dataclass(frozen=True)
class Config:
    choice: Choice = field(default_factory=Choice)
    sampler: Sampler = field(default_factory=lambda: Sampler(seed=random_seed()))
    theme: str = THEMES[0]
    keys: dict[str, list[str]] = field(default_factory=dict)


def config_path() -> Path:
    from platformdirs import user_config_dir

    return Path(os.environ.get("TOKENWALK_CONFIG") or Path(user_config_dir("tokenwalk"), "config.toml")).expanduser()


def read_config(path: Path, warn: Warn) -> Config:
    if not os.path.exists(path) and not os.environ.get("TOKENWALK_CONFIG"):
        return Config()
    text = unix_lines(decode(read_file(path), str(path), warn))
    try:
        return _config(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        quoted = text.split("\n")[int(line[1]) - 1] if line else text.rstrip().rpartition("\n")[2]
        raise InputError(f"{path} is not valid TOML: {error}: {quoted.strip():.80}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _config(table: dict[str, Any]) -> Config:
    for key in table:
        if key not in _KEYS:
            raise InputError(f"{key} is not a setting; there are {', '.join(_KEYS)}")
    for key in ("sampler", "keys"):
        if not isinstance(table.get(key, {}), dict):
            raise InputError(f"{key} must be a table: [{key}]")
    if not isinstance(model := table.get("model", DEFAULT), str):
        raise InputError(f"model must be a name in quotes, not {model!r}")
    try:
        sampler = Config().sampler.updated(table.get("sampler", {}))
    except InputError as error:
        raise InputError(f"sampler.{error}") from None
    threads = int(THREADS.check(table["threads"], "threads")) if "threads" in table else None
    return Config(
        Choice(model, _one_of(table, "precision", PRECISIONS), threads),
        sampler,
        _one_of(table, "theme", THEMES),
        {action: _keys(action, keys) for action, keys in table.get("keys", {}).items()},
    )


def _one_of(table: dict[str, Any], key: str, allowed: tuple[str, ...]) -> str:
    if (value := table.get(key, allowed[0])) not in allowed:
        raise InputError(f"{key} must be one of {', '.join(allowed)}, not {value!r}")
    return str(value)


def _keys(action: str, value: object) -> list[str]:
    keys = []
    for key in value if isinstance(value, list) else [value]:
        if isinstance(key, str) and len(key) == 1 and key.isprintable():
            keys.append("space" if key == " " else key)
        elif isinstance(key, str) and _NAMED_KEY.fullmatch(key.lower()):
            keys.append(key.lower())
        else:
            raise InputError(
                f'keys.{action} must be a key such as "x", "ctrl+x" or "f5", or a list of them, not {key!r}'
            )
    return keys
