"""`explore`: settle which tree and model to open, run the app, and say how to come back."""

import asyncio
import gc
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from tokenwalk.engine.cases.case import SettingSource
from tokenwalk.engine.results.result import ModelResult
from tokenwalk.engine.storage import recovery
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.document import new_autosave
from tokenwalk.engine.storage.library import Library
from tokenwalk.engine.storage.records import uncollected
from tokenwalk.engine.storage.trust import vouch
from tokenwalk.engine.text.tokens import running
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.files.source import canonical, is_url
from tokenwalk.models.load import Choice, check_precision
from tokenwalk.models.model import Identity
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.options import declare, model_flags, options_of, threads_flag
from tokenwalk.tui.commands.output import progress, report, shell_word
from tokenwalk.tui.config import Config, config_path, read_config
from tokenwalk.tui.explorer.runner import Runner
from tokenwalk.tui.explorer.session import OPENING, Session
from tokenwalk.tui.lessons import LESSONS, lesson
from tokenwalk.tui.opening import Opening

if TYPE_CHECKING:
    from tokenwalk.engine.jobs.odds.experiment import Experiment
    from tokenwalk.engine.jobs.odds.result import Odds
    from tokenwalk.tui.explorer.state import Keymap


def explore_flags(parser: Parser) -> None:
    declare(parser, Opening)
    model_flags(parser)


def learn_flags(parser: Parser) -> None:
    parser.add_argument("lesson", nargs="?", choices=LESSONS, default=LESSONS[0], help="gpt2 skips to the second part")
    threads_flag(parser)


def learn(options: Namespace) -> NoReturn:
    usual = Parser()
    explore_flags(usual)
    explore(usual.parse_args([], Namespace(threads=options.threads)), options.lesson)


def explore(options: Namespace, lesson_name: str | None = None) -> NoReturn:
    path = config_path()
    config = read_config(path, report)
    opening = options_of(options, Opening)
    cases = opening.run_of_cases()
    prompt = None if cases else opening.prompt()
    if prompt and prompt.messages and prompt.messages.refusal and not is_url(options.model or config.choice.name):
        raise InputError(prompt.messages.refusal)
    try:
        keymap = _keymap(config) if config.keys else None  # a mistake there is named before any work
        if options.model is None:
            config = replace(config, choice=replace(config.choice, name=canonical(config.choice.name)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    library = Library()
    passed_over: list[str] = []
    sources: Mapping[str, SettingSource] = {}
    with uncollected():
        if lesson_name:
            autosave = Autosave(library, lesson(lesson_name), f"learn-{lesson_name}")
            choice = Choice.of(autosave.tree.model, options.threads or config.choice.threads)
        elif cases:
            autosave, choice = _with_model(options, config, library, _tree_of_run(cases, config, library))
        else:
            autosave, choice = _with_model(options, config, library, _saved(options, library, passed_over))
            sources = opening.apply(autosave.tree, prompt)
        gc.freeze()  # a large tree stays, so collections need not look at it
    progress.clear()
    _need_terminal(reopen="-" in (options.text, options.file, options.messages, options.cases))
    is_blank = not (autosave.tree.size or prompt or cases)
    session = Session(autosave, choice, OPENING if is_blank else prompt, Runner(), config.choice)
    session.keep, session.sources = opening.keep, sources
    keymap = keymap or _keymap(config)
    rescued = [copy for copy in recovery.copies(library) if copy.kind == "rescued"]
    session.notices.extend(
        f"Work on {copy.name:.40} that could not be saved was rescued: {keymap.name('trees')} then Enter opens it."
        for copy in rescued[:1]
    )
    session.notices.extend(passed_over)

    os.environ.setdefault("TEXTUAL_FPS", "1000")  # or a key would wait for the next sixtieth of a second
    from tokenwalk.tui.app import TokenwalkApp

    saved = library.listings() if is_blank and not options.tree else []
    greeting = f"Your last tree was {saved[0].name:.40}: Esc, {keymap.name('trees')}, Enter opens it." if saved else ""
    if options.tree and not autosave.tree.size:
        way = keymap.name("trees") if prompt else f"Esc, then {keymap.name('trees')}"
        greeting = f"{options.tree:.40} is a new tree; {way} lists the saved ones."
    app = TokenwalkApp(session, config, keymap, greeting, 0 if lesson_name else None)
    if cases:
        from tokenwalk.tui.overlays.cases import Cases

        Cases(Path(str(opening.cases)).name, cases, opening.keep, opening.max_requests).start_in(app.ui)
    gc.freeze()  # and so do all the modules
    try:
        app.run(loop=asyncio.new_event_loop())  # never closed, which would let a second signal kill before the save
    finally:
        for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
            signal.signal(number, signal.SIG_IGN)
        try:
            session.document.release()
        except TokenwalkError as error:
            session.notices.append(str(error))
    _finish(session, app.error, app.return_code or 0)


def _newest(library: Library, passed_over: list[str]) -> Autosave:
    """The newest tree that opens."""
    for listing in library.listings():
        try:
            return Autosave.open(library, listing.name, progress)
        except TokenwalkError as error:
            report(error)
            passed_over.append(f"{listing.name:.40} is newer, but cannot be opened.")
    raise (TokenwalkError if passed_over else InputError)("there is no saved tree to resume")


def _saved(options: Namespace, library: Library, passed_over: list[str]) -> Autosave | None:
    """The saved tree that the flags ask for."""
    if options.resume:
        if options.tree is not None:
            raise InputError("give --tree NAME or --resume, not both")
        return _newest(library, passed_over)
    is_saved = options.tree is not None and options.tree in library
    return Autosave.open(library, options.tree, progress) if is_saved else None


def _tree_of_run(cases: "Experiment | Odds", config: Config, library: Library) -> Autosave | None:
    """An empty tree for a saved run's model, which is trusted no more than an imported tree's."""
    if not isinstance(cases, ModelResult):
        return None
    tree = Tree(Identity(cases.model, "", cases.precision), config.sampler)
    tree.trusted = False
    return Autosave(library, tree)


def _with_model(
    options: Namespace, config: Config, library: Library, autosave: Autosave | None
) -> tuple[Autosave, Choice]:
    """The tree, or else a new one, and the model that it and the flags choose."""
    choice = Choice.of(autosave.tree.model, config.choice.threads) if autosave else config.choice
    if options.model is not None:
        precision = choice.precision if choice.source is None else "fp32"
        named = Choice(canonical(options.model), precision, choice.threads, tokenizer=options.tokenizer)
        choice = (
            replace(named, served=choice.served, tokenizer=choice.tokenizer) if named.name == choice.name else named
        )
        if autosave:
            vouch(autosave.tree, named)
    choice = replace(choice, served=options.served or choice.served, tokenizer=options.tokenizer or choice.tokenizer)
    check_precision(choice.name, options.precision)
    choice = replace(choice, precision=options.precision or choice.precision, threads=options.threads or choice.threads)
    return autosave or new_autosave(library, choice, config.sampler, options.tree), choice


def _keymap(config: Config) -> "Keymap":
    """This imports the actions and their views, which is best done while the model loads."""
    from tokenwalk.tui.actions.table import ACTIONS
    from tokenwalk.tui.explorer.state import Keymap

    return Keymap(ACTIONS, config.keys)


def _need_terminal(*, reopen: bool) -> None:
    if reopen and sys.stdout.isatty():  # the prompt came through a pipe, so keys must come from the terminal itself
        with suppress(OSError):
            os.dup2(os.open("/dev/tty", os.O_RDWR), 0)
    if not (os.isatty(0) and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise InputError(
            "the explorer needs a terminal (over SSH, use ssh -t). "
            "Without one, use the commands: next, score, complete, search and more; see `tokenwalk --help`."
        )


def _finish(session: Session, error: Exception | None, status: int) -> NoReturn:
    """Say the last words, then end at once: the model's thread may be in a download, and the link may be dead."""
    if error and os.environ.get("TOKENWALK_DEBUG"):
        raise error
    if error:
        status = error.status if isinstance(error, TokenwalkError) else 1
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, lambda *_: os._exit(status))
        signal.setitimer(signal.ITIMER_REAL, 0.4)
    autosave = session.autosave
    with suppress(OSError):
        if error:
            report(error if isinstance(error, TokenwalkError) else f"unexpected {error!r:.200}: {reason(error)}")
        for notice in dict.fromkeys(session.document.rescued + session.notices):
            report(notice)
        for line in dict.fromkeys(session.document.farewells):
            print(running(line), flush=True)
        if autosave.on_disk and autosave.name:
            words = [f"--tree={autosave.name}"] if autosave.name.startswith("-") else ["--tree", autosave.name]
            # Naming a server lets it have the key, so never name one that only a file has named.
            words += ["--model", session.choice.name] if is_url(session.choice.name) and session.choice.named else []
            print(f"Resume with: {' '.join(map(shell_word, [_program(), 'explore', *words]))}", flush=True)
    os._exit(status)


def _program() -> str:
    """The name by which this program can be started again from here."""
    from shutil import which

    return "tokenwalk" if which("tokenwalk") or not os.access(sys.argv[0], os.X_OK) else sys.argv[0]
