"""The parser that each command declares its flags on."""

import argparse
import re
from typing import Any, NoReturn

from tokenwalk.engine.limits import Range
from tokenwalk.models.errors import InputError


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # before Python 3.14, -1e-05 would pass for a flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def number(self, flag: str, allowed: Range, help: str, default: float | None = None, name: str = "N") -> None:
        suffix = "" if default is None else f" (default {default})"
        self.add_argument(
            flag, type=lambda text: allowed.parse(text, flag), default=default, metavar=name, help=help + suffix
        )

    def switch(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", help=help)
