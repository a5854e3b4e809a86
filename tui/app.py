"""The Textual app: it passes keys to the explorer in order, and paints what the explorer shows."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App, ComposeResult
from textual.driver import Driver
from textual.message import Message

from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.model import Stopped
from tokenwalk.tui import overlays
from tokenwalk.tui.actions.scenes import show_scene
from tokenwalk.tui.config import Config
from tokenwalk.tui.explorer.events import Click, Event, Key, Paste
from tokenwalk.tui.explorer.session import OPENING, Session
from tokenwalk.tui.explorer.state import Explorer, Keymap, Panes
from tokenwalk.tui.overlays.composer import Composer
from tokenwalk.tui.overlays.conversation import Conversation
from tokenwalk.tui.overlays.opening import ask_for_prompt
from tokenwalk.tui.panes.candidates import CandidatesPane
from tokenwalk.tui.panes.prompt import PromptPane
from tokenwalk.tui.panes.sampler import SamplerPane
from tokenwalk.tui.panes.tree import TreePane
from tokenwalk.tui.screen.input import Keyboard
from tokenwalk.tui.terminal.canvas import Canvas
from tokenwalk.tui.terminal.capabilities import remote
from tokenwalk.tui.terminal.reader import Input
from tokenwalk.tui.terminal.theme import Theme

_FASTEST = 0.04  # seconds between two frames of long work
_FIRST_LOOK = 0.5  # seconds left to the first candidates, once the model has loaded
_GRACE = 0.4  # seconds for an editor to end by itself when the app must
_LINK = 16_000  # bytes a second that such frames may use: half of a 256 kbit/s link, whose buffers hide any backlog
_KEYS, _BURST = 28_000, 0.8  # over SSH: bytes a second for a key that is held down, and seconds of backlog allowed


class TokenwalkApp(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False  # ours takes keys in order with all the others
    CSS = "Screen { overflow: hidden; }"

    def __init__(
        self, session: Session, config: Config, keymap: Keymap, greeting: str = "", scene: int | None = None
    ) -> None:
        super().__init__(ansi_color=True)
        self._scene = scene  # the one to start at
        panes = Panes(PromptPane(), TreePane(), CandidatesPane(), SamplerPane())
        self.ui = Explorer(session, keymap, self, panes, config.sampler)
        self.ui.say(greeting, "accent")
        self.keyboard = Keyboard(self.ui)
        self.error: Exception | None = None  # what ended the app, if not the user
        self.faults: dict[str, Exception] = {}  # unexpected errors that it has outlived, by their text
        colours = 0 if self.no_color else 256 if self.console.color_system in ("256", "truecolor") else 16
        self.canvas = Canvas(Theme(config.theme, colours))
        self._frame: asyncio.TimerHandle | None = None
        self._calm_until = 0.0
        self._clear_at = 0.0  # when a slow link would have carried all that was painted
        self._child: subprocess.Popen[bytes] | None = None
        self._leaving = False

    def get_driver_class(self) -> type[Driver]:
        if sys.platform == "win32":
            return super().get_driver_class()
        from tokenwalk.tui.terminal.driver import SturdyDriver

        return SturdyDriver

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_load(self) -> None:
        """This comes before the terminal is taken, so that no signal can leave it raw."""
        if not self.is_headless and sys.platform != "win32":
            loop = asyncio.get_running_loop()
            for number in (signal.SIGHUP, signal.SIGTERM):
                loop.add_signal_handler(number, self.leave)
            for number in (signal.SIGINT, signal.SIGQUIT):  # from the keyboard, these are meant for the editor
                loop.add_signal_handler(number, lambda: None if self._child else self.leave())

    def on_mount(self) -> None:
        loop, session = asyncio.get_running_loop(), self.ui.session

        def notify() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(lambda: self.repaint(urgent=False))

        loop.set_exception_handler(self._unheard)
        session.notify, session.on_loaded = notify, self._loaded
        session.load()
        if session.prompt is OPENING:
            ask_for_prompt(self.ui)
        elif self._scene is not None:
            show_scene(self.ui, self._scene)
        self.app_resume_signal.subscribe(self, lambda _: self.refresh(layout=True))
        self._paint()

    def on_unmount(self) -> None:
        self._leaving = True
        self.keyboard.close()
        self.ui.runner.close()

    def on_resize(self) -> None:
        self.repaint()
        self.keyboard.rest()  # other tokens are in view now

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, Input):
            for message in event.messages:
                if not self._take(message):
                    self.post_message(message)
            event.taken.set()
        elif not self._take(event):
            await super().on_event(event)

    def _take(self, message: Message) -> bool:
        """Pass what the user did to the explorer. False if the message is for Textual."""
        if (event := _translate(message)) is not None and not self._leaving:
            self.keyboard.post(event)
        return event is not None or isinstance(message, events.InputEvent)

    def _unheard(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """An error in a callback or task that nobody waits for. Work that was given up may fail in peace."""
        error = context.get("exception")
        if isinstance(error, Exception) and not isinstance(error, TokenwalkError | Stopped):
            self.fault(error)

    def _loaded(self) -> None:
        session = self.ui.session
        if isinstance(session.failure, InputError) and session.starting and not session.tree.size:
            self.crash(session.failure)  # a mistake on the command line, and nothing to lose
        session.autosave.sync()
        self.repaint()
        self.keyboard.rest()
        asyncio.get_running_loop().call_later(_FIRST_LOOK, overlays.import_ahead)

    # What the explorer needs from the terminal

    def repaint(self, *, urgent: bool = True) -> None:
        """Paint the latest state: at once for a key, and for long work when the link has room. Frames never queue."""
        loop = asyncio.get_running_loop()
        earliest = max(0 if urgent else self._calm_until, self._clear_at - _BURST)
        due = loop.time() + max(earliest - time.monotonic(), 0)
        if self._frame is None or due < self._frame.when():
            if self._frame:
                self._frame.cancel()
            self._frame = loop.call_at(due, self._paint)

    def look(self) -> None:
        """Bring `ui.in_view` up to date, without waiting until the link has room for a frame."""
        self.keyboard.layout.compose(*self.size)

    def leave(self) -> None:
        if self._leaving:
            return
        self._leaving = True
        self.keyboard.close()
        self.ui.session.autosave.sync()
        self._rescue_work()
        if self._child:
            _end(self._child)
        self.exit()

    def _rescue_work(self) -> None:
        """A signal or a dropped link can end the app in the middle of a text, or of a run."""
        ui = self.ui
        for view in ui.overlays:
            if isinstance(view, Composer | Conversation) and (text := view.unsaved):
                ui.session.document.rescue_text(text)
        if ui.home:
            ui.home.leaving(ui)

    def crash(self, error: Exception) -> None:
        self.error = self.error or error
        self.leave()

    def fault(self, error: Exception) -> None:
        """Report an unexpected error and go on. With TOKENWALK_DEBUG it ends the app, to show its traceback."""
        if os.environ.get("TOKENWALK_DEBUG"):
            self.crash(error)
            return
        text = f"{error!r:.120}"
        self.ui.say(f"Unexpected error in tokenwalk: {text}. You can go on.", "warning")
        if text not in self.faults:  # one in drawing comes again with every frame
            self.faults[text] = error
            self.repaint()

    async def run_outside(self, command: list[str]) -> int:
        """Give the terminal to another program until it ends. Signals are still heard meanwhile."""
        if self.is_headless:
            return await asyncio.to_thread(subprocess.call, command)
        failure: BaseException | None = None
        with self.batch_update(), self.suspend():
            try:
                self._child = child = subprocess.Popen(command)
                while child.poll() is None:
                    if not os.isatty(0):  # it has closed, and meanwhile nothing here reads it
                        self.leave()
                    await asyncio.sleep(0.05)
            except (OSError, asyncio.CancelledError) as error:
                failure = error  # `suspend` takes the terminal back only if its block ends quietly
            self._child = None
        self.refresh(layout=True)
        if failure:
            raise failure
        return child.returncode

    def _paint(self) -> None:
        self._frame = None
        if self._leaving or self._child:
            return
        if getattr(self._driver, "behind", False):
            self._frame = asyncio.get_running_loop().call_later(_FASTEST, self._paint)
            return
        ui, session = self.ui, self.ui.session
        try:
            if session.notices:
                ui.say(" ".join(session.notices), "warning")
                session.notices.clear()
            session.autosave.sync()  # whatever is on the screen is on its way to the disk
        except Exception as error:
            self.fault(error)
        cost = self.canvas.show(self.keyboard.layout.compose(*self.size))
        self._calm_until = time.monotonic() + max(_FASTEST, cost / _LINK)
        if remote():
            self._clear_at = max(self._clear_at, time.monotonic()) + cost / _KEYS


def _end(child: subprocess.Popen[bytes]) -> None:
    """Left running, it would fight the user's shell for the terminal."""
    child.terminate()
    try:
        child.wait(_GRACE)
    except subprocess.TimeoutExpired:
        child.kill()


def _translate(event: Message) -> Event | None:
    if isinstance(event, events.Key):
        character = event.character
        return Key(character if character and character.isprintable() and character != " " else event.key)
    if isinstance(event, events.Paste):
        return Paste(event.text)
    if isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
        return Click(int(event.screen_x), int(event.screen_y), -1 if isinstance(event, events.MouseScrollUp) else 1)
    if isinstance(event, events.MouseDown) and event.button == 1:
        return Click(int(event.screen_x), int(event.screen_y))
    return None
