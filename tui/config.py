"""The optional config file. It changes the app only, never a command's results."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from tokenwalk.engine.inputs.files import Warn, decode, read_file, unix_lines
from tokenwalk.engine.limits import THREADS
from tokenwalk.engine.sampling.sampler import Sampler, random_seed
from tokenwalk.models.errors import InputError
from tokenwalk.models.files.source import DEFAULT
from tokenwalk.models.load import Choice
from tokenwalk.models.text.toml import parse_toml

_NAMED_KEY = re.compile(
    r"((ctrl|alt|shift)\+)*(enter|space|tab|escape|backspace|delete|insert|home|end|page(up|down)|up|down|left|right"
    r"|f([1-9]|1[0-9]|2[0-4]))|((ctrl|alt)\+)+[a-z]"
)


class _File(msgspec.Struct, forbid_unknown_fields=True):
    """Each setting's type, and how to put that to someone who gave another."""

    model: Annotated[str, "a name in quotes"] = DEFAULT
    precision: Annotated[Literal["fp32", "int8"], "one of fp32, int8"] = "fp32"
    threads: Annotated[float | None, THREADS] = None
    theme: Annotated[Literal["auto", "dark", "light"], "one of auto, dark, light"] = "auto"
    sampler: Annotated[dict[str, Any], "a table: [sampler]"] = {}
    keys: Annotated[dict[str, Any], "a table: [keys]"] = {}


@dataclass(frozen=True)
class Config:
    choice: Choice = field(default_factory=Choice)
    sampler: Sampler = field(default_factory=lambda: Sampler(seed=random_seed()))
    theme: str = "auto"
    keys: dict[str, list[str]] = field(default_factory=dict)


def config_path() -> Path:
    from platformdirs import user_config_dir

    return Path(os.environ.get("TOKENWALK_CONFIG") or Path(user_config_dir("tokenwalk"), "config.toml")).expanduser()


def read_config(path: Path, warn: Warn) -> Config:
    if not os.path.exists(path) and not os.environ.get("TOKENWALK_CONFIG"):
        return Config()
    text = unix_lines(decode(read_file(path), str(path), warn))
    try:
        table = parse_toml(text)
    except InputError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    try:
        return _config(table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _config(table: dict[str, Any]) -> Config:
    try:
        file = msgspec.convert(table, _File)
    except msgspec.ValidationError as error:
        settings = _File.__annotations__
        if unknown := [key for key in table if key not in settings]:
            raise InputError(f"{unknown[0]} is not a setting; there are {', '.join(settings)}") from None
        key = str(error).rpartition("`$.")[2].removesuffix("`")
        raise InputError(f"{key} must be {settings[key].__metadata__[0]}, not {table[key]!r:.40}") from None
    try:
        sampler = Config().sampler.updated(file.sampler)
    except InputError as error:
        raise InputError("sampler.", *error.args) from None
    threads = None if file.threads is None else int(THREADS.check(table["threads"], "threads"))
    keys = {action: _keys(action, keys) for action, keys in file.keys.items()}
    return Config(Choice(file.model, file.precision, threads), sampler, file.theme, keys)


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
