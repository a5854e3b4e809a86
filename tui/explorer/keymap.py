"""Actions, and which keys run them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal

from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.views import Ui
from tokenwalk.tui.terminal.capabilities import ascii_only

_ARROWS = {"up": "↑", "down": "↓", "left": "←", "right": "→"}
_SPELLED = {"pageup": "PgUp", "pagedown": "PgDn", "escape": "Esc"}

# The actions whose keys work in every view, unless the view lists the key as its own. The first kind leaves the view
# as it is. The second takes the cursor to the view's highlighted row, and Esc then leads back.
IN_ANY_VIEW = ("help", "palette", "notation", "bookmark", "retry", "export", "copy", "scene", "change-scene", "case")
ON_A_ROW = ("blame", "why", "pin")


@dataclass(frozen=True)
class Action(Generic[Ui]):
    id: str  # its name in the config file
    keys: str  # with spaces between them
    help: str
    run: Callable[[Ui], Awaitable[None] | None]
    needs: Literal["nothing", "tree", "model"] = "tree"  # "nothing" works before the prompt has been tokenised
    opens: bool = False  # the keys that follow go to an overlay


async def finished(result: Awaitable[None] | None) -> None:
    """Wait for the result of a handler, if it is one that has to be waited for."""
    if result is not None:
        await result


def key_name(key: str) -> str:
    if key in _ARROWS and not ascii_only():
        return _ARROWS[key]
    return key if len(key) == 1 or key[0] == ":" else _SPELLED.get(key, key.title())


class Keymap(Generic[Ui]):
    def __init__(self, groups: Mapping[str, Sequence[Action[Ui]]], chosen: Mapping[str, Sequence[str]]) -> None:
        """A key in `chosen` replaces its action's usual keys, and leaves whichever action had it."""
        self.groups = groups
        self.actions = {action.id: action for group in groups.values() for action in group}
        self._by_key: dict[str, Action[Ui]] = {}
        for id, keys in chosen.items():
            if id not in self.actions:
                raise InputError(f"keys.{id} is not an action; docs/reference/keys.md lists them")
            for key in keys:
                if self._by_key.setdefault(key, self.actions[id]).id != id:
                    raise InputError(f"keys.{id} takes {key!r}, which keys.{self._by_key[key].id} has already")
        for action in self.actions.values():
            for key in [] if action.id in chosen else action.keys.split():
                self._by_key.setdefault(key, action)

    def action(self, key: str) -> Action[Ui] | None:
        """A click on the footer can also give a command's name, as `key` spells it."""
        return self._by_key.get(key) or (self.actions.get(key[1:]) if key.startswith(":") else None)

    def id_of(self, key: str) -> str | None:
        return action.id if (action := self.action(key)) else None

    def names(self, id: str) -> list[str]:
        return [key_name(key) for key, action in self._by_key.items() if action.id == id]

    def key(self, id: str) -> str:
        """The action's first key, or the way to it through the palette."""
        return next((key for key, action in self._by_key.items() if action.id == id), f":{id}")

    def name(self, id: str) -> str:
        return key_name(self.key(id))
