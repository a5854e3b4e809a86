"""`trees`, `export` and `import`: the saved trees."""

from argparse import Namespace
from pathlib import Path

from tokenwalk.engine.analysis.scoring import Score
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.autosave import save_new
from tokenwalk.engine.storage.formats import files, page
from tokenwalk.engine.storage.library import Library, local_time
from tokenwalk.engine.tree.transfer import fits
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.files.source import canonical
from tokenwalk.models.load import Choice, load_model, load_vocabulary
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.options import choice_of, model_flags
from tokenwalk.tui.commands.output import print_json, print_line, print_table, progress, report, write_text


def trees_flags(parser: Parser) -> None:
    """It has none of its own."""


def trees(options: Namespace) -> None:
    listings = Library().listings()
    for listing in listings:
        if listing.fault:
            report(listing.fault)
    sound = [listing for listing in listings if not listing.fault]
    if options.json:
        fields = ("name", "model", "nodes", "updated")
        print_json({"trees": [{field: getattr(listing, field) for field in fields} for listing in sound]})
    elif sound:
        rows = ((name, model, f"{nodes:,}", local_time(updated)) for name, model, nodes, updated, _ in sound)
        print_table(("name", "model", ">nodes", "updated"), rows)
    else:
        print_line("No trees are saved yet.")


def export_flags(parser: Parser) -> None:
    model_flags(parser)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--format", choices=list(files.SUFFIXES), help="default: by PATH's ending, or json")
    parser.add_argument("-o", "--output", metavar="PATH", help="default: stdout")
    parser.switch("--force", "replace PATH if it exists")


def export(options: Namespace) -> None:
    tree, _ = sqlite.read(Library().existing(options.name))
    path = None if options.output in (None, "-") else Path(options.output)
    format = options.format or files.format_of(options.output or "")
    exists = InputError(f"{path} exists; choose another path, or pass --force to replace it")
    if path and path.is_file() and not options.force:
        raise exists
    text = files.render(tree, options.name, format, _scores(tree, options) if format == "html" else None)
    if path is None:
        write_text(text)
        return
    try:
        files.write_file(path, text, replace=options.force)
    except FileExistsError:
        raise exists from None
    if options.json:
        print_json({"name": options.name, "format": format, "path": str(path)})
    else:
        report(f"wrote {path}")


def _scores(tree: Tree, options: Namespace) -> list[Score] | None:
    """The alternatives of each token on the line, if the tree's own model can be had."""
    try:
        choice = choice_of(options) if options.model else Choice.of(tree.model, options.threads)
        model = load_model(choice, progress)
        if not fits(tree, model.identity, model.vocabulary):
            raise TokenwalkError(f"the tree's figures are not those of {model.identity.name} as it is now")
        tree.bind(model.identity, model.vocabulary)
        scores = []
        found = page.line_scores(Predictor(model), tuple(tree.line.ids))
        for node, each in zip(tree.line.nodes, found, strict=True):
            tree.note(node, each.figures)
            scores.append(each)
            progress("Finding alternatives", len(scores), len(tree.line))
        return scores
    except TokenwalkError as error:
        report(f"the page shows only the alternatives that are in the tree: {error}")
        return None


def import_flags(parser: Parser) -> None:
    model_flags(parser)
    parser.add_argument("path", metavar="PATH")
    parser.add_argument("--tree", metavar="NAME", help="default: from its opening words")


def import_(options: Namespace) -> None:
    choice = choice_of(options)
    tree = files.import_tree(
        Path(options.path), canonical(choice.name), lambda: load_vocabulary(choice, progress), report, choice.precision
    )
    name = save_new(Library(), tree, options.tree)
    if options.json:
        print_json({"name": name, "nodes": tree.size})
    else:
        print_line(f"Saved {tree.size:,} nodes as {name}")
