"""`trees`, `export` and `import`: the saved trees."""

import json
import shlex
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from tokenwalk.engine import limits
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Score
from tokenwalk.engine.inputs.files import read_text
from tokenwalk.engine.options.output import ForceOption
from tokenwalk.engine.options.prompt import EncodingOption
from tokenwalk.engine.storage import recovery, sqlite
from tokenwalk.engine.storage.autosave import save_new
from tokenwalk.engine.storage.formats import files, page
from tokenwalk.engine.storage.formats.registry import FORMATS
from tokenwalk.engine.storage.library import Library, local_time
from tokenwalk.engine.storage.records import KEPT_DAYS
from tokenwalk.engine.storage.trust import untrusted
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.transfer import fits
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.files.source import canonical, is_table
from tokenwalk.models.load import Choice, load_model, load_vocabulary
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.options import choice_of, declare, model_flags, source_of
from tokenwalk.tui.commands.output import print_json, print_line, print_table, progress, report, write_text

_SLOW_TO_SAVE = 100_000  # nodes


def trees_flags(parser: Parser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("delete", "restore", "purge"),
        help=f"a deleted tree can be restored for {KEPT_DAYS} days; purge drops deleted trees and pruned branches now",
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="purge without one purges all")


def trees(options: Namespace) -> None:
    library, name = Library(), options.name
    if options.action is None:
        _list(library, options)
    elif options.action == "purge":
        _purge(library, options)
    elif name is None:
        raise InputError(f"give the NAME of the tree to {options.action}")
    elif options.action == "delete":
        library.delete(name)
        _tell(options, f"Deleted {name}; for {KEPT_DAYS} days, {_restoring(name)} brings it back", name=name)
    elif copy := next((copy for copy in recovery.copies(library) if copy.name == name), None):
        name = recovery.restore(library, copy, progress)
        _tell(options, f"Restored as {name}", name=name)
    else:
        raise InputError(f"there is no deleted or rescued tree named {name!r}; `tokenwalk trees` lists them")


def _tell(options: Namespace, line: str, **result: object) -> None:
    if options.json:
        print_json(result)
    else:
        print_line(line)


def _restoring(name: str) -> str:
    end_of_flags = "-- " if name.startswith("-") else ""
    return f"`tokenwalk trees restore {end_of_flags}{shlex.quote(name)}`"


def _list(library: Library, options: Namespace) -> None:
    listings, copies = library.listings(), recovery.copies(library)
    sound = [listing for listing in listings if not listing.fault]
    if options.json:
        fields = ("name", "model", "nodes", "updated")
        result = {"trees": [{field: getattr(listing, field) for field in fields} for listing in sound]}
        for copy in copies:
            result.setdefault(copy.kind, []).append({"name": copy.name, "time": copy.time, "path": str(copy.path)})
        print_json(result)
    elif sound:
        rows = ((name, model, f"{nodes:,}", local_time(updated)) for name, model, nodes, updated, _ in sound)
        print_table(("name", "model", ">nodes", "updated"), rows)
    else:
        print_line("No trees are saved yet.")
    for listing in listings:
        if listing.fault:
            report(listing.fault)
    for name, kind, path, time in copies:
        if kind == "rescued":
            report(f"newer work on {name}, of {local_time(time)}, is in {path}; {_restoring(name)} brings it back")
    if not options.json and (deleted := [copy.name for copy in copies if copy.kind == "deleted"]):
        report(f"deleted, and kept for `tokenwalk trees restore NAME`: {', '.join(deleted)}")


def _purge(library: Library, options: Namespace) -> None:
    name, nodes = options.name, 0
    deleted = [copy for copy in recovery.copies(library) if copy.kind == "deleted" and name in (None, copy.name)]
    if name is None:
        for listing in library.listings():
            try:
                nodes += recovery.purge(library, listing.name)
            except TokenwalkError as error:
                report(f"{listing.name} was not purged: {error}")
    elif name in library or not deleted:
        nodes = recovery.purge(library, name)
    for copy in deleted:
        recovery.discard(library, copy)
    line = f"Purged {counted(len(deleted), 'deleted tree')} and {counted(nodes, 'pruned node')}"
    _tell(options, line, trees=len(deleted), nodes=nodes)


def export_flags(parser: Parser) -> None:
    model_flags(parser)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--format", choices=list(files.SUFFIXES), help="default: by PATH's ending, or json")
    parser.add_argument("-o", "--output", metavar="PATH", help="default: stdout")
    declare(parser, ForceOption)


def export(options: Namespace) -> None:
    saved = Library().existing(options.name)
    output = ForceOption(force=options.force)
    format = options.format or files.format_of(options.output or "")
    path = output.free_path(options.output)
    tree, _ = sqlite.read(saved, progress)
    scores, pictures = _from_the_model(tree, options) if FORMATS[format].uses_model else (None, [])
    text = files.render(tree, options.name, format, scores, progress, pictures)
    for caveat in files.caveats(tree, format, text):
        report(caveat)
    if path is None:
        write_text(text)
        return
    output.write(path, [text])
    if options.json:
        print_json({"name": options.name, "format": format, "path": str(path)})
    else:
        report(f"wrote {path}")


def _from_the_model(tree: Tree, options: Namespace) -> tuple[list[Score] | None, list[str | None]]:
    """Return the alternatives of each token on the line and the scenes' pictures, if the tree's model can be had."""
    try:
        if not options.model and (names := untrusted(tree)):
            raise TokenwalkError(f"only an imported file names {' and '.join(names)}; give it as --model to use it")
        choice = choice_of(options) if options.model else Choice.of(tree.model, options.threads)
        model = load_model(choice, progress)
        if not fits(tree, model.identity, model.vocabulary):
            raise TokenwalkError(f"the tree's figures are not those of {model.identity.name} as it is now")
        tree.bind(model.identity, model.vocabulary)
        predictor, scores = Predictor(model).keeping(tree.keep), []
        found = page.line_scores(predictor, tuple(tree.line.ids))
        for node, each in zip(tree.line.nodes, found, strict=True):
            tree.note(node, each.figures)
            scores.append(each)
            progress("Finding alternatives", len(scores), len(tree.line))
        return scores, list(page.scene_bars(predictor, scenes_of(tree)))
    except TokenwalkError as error:
        report(f"the page shows only the alternatives that are in the tree: {error}")
        return None, []


def import_flags(parser: Parser) -> None:
    model_flags(parser)
    parser.add_argument("path", metavar="PATH")
    parser.add_argument("--tree", metavar="NAME", help="default: from its opening words")
    line = partial(limits.Range(1, whole=True).parse, name="--line")
    parser.add_argument("--line", type=line, metavar="N", help="for a log: import the response on this line")
    declare(parser, EncodingOption)
    asked = parser.add_mutually_exclusive_group()
    asked.add_argument("--request", metavar="FILE", help="for a recorded response: the request, or the batch's input")
    asked.add_argument("--prompt", metavar="TEXT", help="for a recorded response: the prompt that it answered")


def import_(options: Namespace) -> None:
    from tokenwalk.engine.storage.formats import logs  # slow to import, and the other commands read no log
    from tokenwalk.tui.commands.logs import print_log

    library, path, choice = Library(), Path(options.path), choice_of(options)
    choice, encoding = replace(choice, name=canonical(choice.name)), options.encoding
    if options.line is None and logs.is_log(path, encoding):
        if given := next((name for name in ("tree", "prompt", "request") if getattr(options, name) is not None), None):
            raise InputError(f"{path} holds several responses, so ", Option(given), " needs ", Option("line"))
        print_log(logs.read_log(path, encoding, progress), as_json=options.json)
        return
    batch = None if options.request is None else logs.batch_request(path, options.line, Path(options.request), encoding)
    request = None if batch is None else json.dumps(batch)
    if request is None and options.request is not None:
        request = read_text(source_of(options.request), report, encoding)
    asked = {"prompt": options.prompt, "request": request, "encoding": encoding}
    if options.line is None:
        tree = files.import_tree(path, choice, partial(load_vocabulary, choice, progress), report, progress, **asked)
    else:
        tree = logs.import_line(path, options.line, report, **asked)
    if is_table(tree.model.name) and tree.model.source is None and tree.trusted:  # a tree holds its table
        tree.model = replace(tree.model, source=load_model(choice, progress).identity.source)
    progress("Saving", 0, 0, once=tree.size > _SLOW_TO_SAVE)  # it reports only this once, so it cannot wait to be slow
    name = save_new(library, tree, options.tree)
    _tell(options, f"Saved {tree.size:,} nodes as {name}", name=name, nodes=tree.size)
    if names := untrusted(tree):
        report(f"only the file names {' and '.join(names)}, so it is not used until you agree or give it as --model")
    for copy in recovery.copies(library):
        if copy.kind == "rescued" and copy.path == path.resolve():
            recovery.discard(library, copy)
            report(f"removed the rescue copy {path}, which is saved now")
