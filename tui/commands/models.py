"""`models`: what is in the cache, and the GGUF files that are on this machine."""

from argparse import Namespace
from typing import Any

from tokenwalk.models.errors import InputError
from tokenwalk.models.files.cache import CacheEntry, cached_names
from tokenwalk.models.files.source import PINNED, canonical, is_gguf, is_url
from tokenwalk.models.gguf.stores import stored_models
from tokenwalk.models.load import PRECISIONS, Choice, fetch
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.output import print_json, print_table, progress


def models_flags(parser: Parser) -> None:
    parser.add_argument("action", nargs="?", choices=("fetch", "remove"))
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32", help="which export to fetch")


def models(options: Namespace) -> None:
    if options.action and options.name is None:
        raise InputError(f"models {options.action} needs a NAME")
    if options.action and is_url(options.name):
        raise InputError("a server's model is not cached here")
    if options.action == "fetch":
        fetch(Choice(options.name, options.precision), progress)
    elif options.action == "remove":
        entry = CacheEntry(options.name if options.name in cached_names() else canonical(options.name))
        if not entry.folder.exists():
            raise InputError(f"{options.name} is not in the cache")
        entry.remove(progress)
    entries = [CacheEntry(name) for name in dict.fromkeys([*PINNED, *cached_names()]) if not is_gguf(name)]
    rows: list[dict[str, Any]] = [
        {"name": entry.name, "cached": entry.facts("fp32", None) is not None, "bytes": entry.size()}
        for entry in entries
    ]
    rows += [{"name": each.name, "cached": True, "bytes": each.size, "place": each.place} for each in stored_models()]
    if options.json:
        print_json({"models": rows})
    else:
        print_table(("name", "cached", ">size"), map(_cells, rows))


def _cells(row: dict[str, Any]) -> tuple[str, str, str]:
    place = row.get("place", "cache")
    cached = place if place != "cache" else "yes" if row["cached"] else "no"
    return row["name"], cached, f"{row['bytes'] / 1e6:,.0f} MB"
