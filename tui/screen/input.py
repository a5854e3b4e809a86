"""Applies keys strictly in order. One that needs the model holds back those behind it, never the screen."""

import asyncio
import time
from collections import deque
from itertools import chain

from tokenwalk.engine.inputs.files import LONGEST_TEXT, MB
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.tui.actions import text
from tokenwalk.tui.explorer import prefetch
from tokenwalk.tui.explorer.events import Click, Event, Key, Paste
from tokenwalk.tui.explorer.keymap import IN_ANY_VIEW, ON_A_ROW
from tokenwalk.tui.explorer.state import Action, Explorer, Modal
from tokenwalk.tui.overlays import control
from tokenwalk.tui.overlays.base import CANCEL
from tokenwalk.tui.overlays.help import Help
from tokenwalk.tui.overlays.palette import Palette
from tokenwalk.tui.screen import layout

PATIENCE = 2.0  # seconds that a key may wait for the model before Esc and quitting jump the queue
_TURN = 0.05  # seconds of applying keys, after which the screen and the signals have a turn


class Keyboard:
    def __init__(self, ui: Explorer) -> None:
        self.ui = ui
        self.layout = layout.Layout(ui)
        self._queue: deque[Event] = deque()
        self._task: asyncio.Task[None] | None = None
        self._idle: asyncio.Task[None] | None = None
        self._held: Event | None = None  # the key in hand
        self._since = 0.0  # when it was taken up
        self._closed = False
        ui.take_stop_key = lambda: bool(self._queue and self._queue.popleft())

    @property
    def at_rest(self) -> bool:
        """Whether every key has been applied and all idle work is done."""
        return self._task is None and not self.ui.session.loading and (self._idle is None or self._idle.done())

    def post(self, event: Event) -> None:
        ui = self.ui
        if ui.job and not ui.job.done() and not ui.job.cancelling():
            ui.job.cancel()
        elif ui.aside:
            if isinstance(event, Key):
                ui.aside.navigate(ui, event)
        elif self._task and isinstance(event, Key) and self._jumps_queue(event):
            pass
        else:
            self._queue.append(event)
            if self._task is None:
                if self._idle:
                    self._idle.cancel()  # first, so that the model has let go of the cores when the key is applied
                self._task, self._since = asyncio.create_task(self._work()), time.monotonic()
                return
            ui.keys_waiting = len(self._queue)
            if self._quits(event):
                asyncio.get_running_loop().call_later(PATIENCE, self._quit_if_stuck)
        ui.host.repaint(urgent=False)

    def rest(self) -> None:
        """Start the idle work over, unless keys are being applied: they do so when they are done."""
        if self._idle:
            self._idle.cancel()
        if self._task is None and not self._closed:
            self._idle = asyncio.create_task(prefetch.work(self.ui))

    def close(self) -> None:
        self._closed = True
        self._queue.clear()
        for task in (self._task, self._idle, self.ui.job):
            if task:
                task.cancel()

    @property
    def _stuck(self) -> bool:
        return self._task is not None and not self.ui.job and time.monotonic() - self._since >= PATIENCE * 0.99

    def _typing_ahead(self) -> bool:
        """Whether a key pressed now could be text for an overlay that is yet to open."""
        waiting = chain([self._held], self._queue)
        actions = (self.ui.keymap.action(event.name) for event in waiting if isinstance(event, Key))
        return bool(self.ui.overlays) or any(action and action.opens for action in actions)

    def _jumps_queue(self, key: Key) -> bool:
        id = self.ui.keymap.id_of(key.name)
        if (id in ("help", "quit") and self._typing_ahead()) or (id == "quit" and self.ui.zoomed):
            id = None
        if id == "help" and (self._stuck or self.ui.session.loading):
            self.ui.aside = Help(self.ui)
        elif not self._stuck:
            return False
        elif key.name == "ctrl+c" or id == "quit":
            self.ui.host.leave()
        elif key.name == "escape" and self._task:
            self._queue.clear()
            self._task.cancel()
            self.ui.say("Stopped waiting; the keys pressed ahead were dropped.")
        else:
            return False
        return True

    def _quits(self, event: Event) -> bool:
        return isinstance(event, Key) and self.ui.keymap.id_of(event.name) == "quit"

    def _quit_if_stuck(self) -> None:
        last = self._queue[-1] if self._queue else None
        if isinstance(last, Key) and self._quits(last):
            self._jumps_queue(last)

    async def _work(self) -> None:
        ui, turn = self.ui, time.monotonic()
        try:
            while self._queue:
                self._held, self._since = self._queue.popleft(), time.monotonic()
                ui.keys_waiting = len(self._queue)
                ui.say("")
                was_open = ui.overlay
                slow = asyncio.get_running_loop().call_later(0.1, ui.host.repaint)  # show what is being waited for
                try:
                    await self._apply(self._held)
                except TokenwalkError as error:
                    ui.say(str(error), "warning")
                    if not isinstance(error, InputError):
                        self._queue.clear()  # they were meant for a place that was never reached
                except Exception as error:
                    self._queue.clear()
                    ui.host.fault(error)
                finally:
                    slow.cancel()
                    ui.end_detours(back=self._goes_back(self._held, was_open))
                ui.session.autosave.sync()
                if self._queue and time.monotonic() - turn > _TURN:
                    ui.host.repaint(urgent=False)
                    await asyncio.sleep(0.001)
                    turn = time.monotonic()
        finally:
            self._task, self._held, ui.keys_waiting = None, None, 0
            ui.host.repaint()
            self.rest()

    def _goes_back(self, event: Event, was_open: Modal | None) -> bool:
        """Whether a row's action ended without taking the user to a new place."""
        ui = self.ui
        at_once = bool(ui.detours) and (was_open is ui.detours[-1].view or isinstance(was_open, Palette))
        return at_once or (isinstance(event, Key) and event.name in (*CANCEL, "q"))

    def _shared_action(self, overlay: Modal, key: Key) -> Action | None:
        """The action that the key has in any view, unless this view has a use of its own for it."""
        ui, action = self.ui, self.ui.keymap.action(key.name)
        if action is None or overlay.place == "bottom":
            return None
        if overlay.types:  # a view whose letters are text is left to the palette's other key
            is_apart = overlay.place != "top" and not isinstance(overlay, Palette)
            return action if action.id == "palette" and key.text is None and is_apart else None
        if action.id in ("help", "palette", "next-scene", "previous-scene", "case"):
            return None if action.id == "help" and isinstance(overlay, Help) else action
        if any(key.name == own for own, _ in overlay.keys(ui)):
            return None
        if action.id in ("bookmark", *ON_A_ROW):
            return action if overlay.highlighted(ui) else None
        return action if action.id in (*IN_ANY_VIEW, *overlay.actions) else None

    async def _apply(self, event: Event) -> None:
        ui = self.ui
        overlay = ui.overlays[-1] if ui.overlays else None
        if isinstance(event, Click):
            if target := self.layout.click(event):
                await self._apply(target)
        elif isinstance(event, Paste) and len(event.text) > LONGEST_TEXT:
            raise InputError(f"The paste is over the limit of {LONGEST_TEXT // MB} MB, so none of it was taken.")
        elif overlay and isinstance(event, Paste):
            overlay.paste(ui, event.text)
        elif isinstance(event, Paste):
            await ui.session.ready()
            text.type_here(ui)
            ui.overlays[-1].paste(ui, event.text)
        elif overlay:
            shared = self._shared_action(overlay, event)
            await (ui.perform(shared) if shared else overlay.key(ui, event))
        elif ui.zoomed and self._quits(event) and event.name != "ctrl+c":
            await ui.perform(ui.keymap.actions["dismiss"])
        elif ui.home and ui.can_go_home and ui.keymap.id_of(event.name) == "dismiss":
            ui.open(ui.home)
        elif ui.focus.takes(ui, event) or (ui.focus is ui.panes.sampler and control.takes(ui, event)):
            pass
        elif action := ui.keymap.action(event.name):
            await ui.perform(action)
