"""Changing a branch that is a conversation, turn by turn. The template writes all that stands between the turns."""

from collections.abc import Sequence

from tokenwalk.engine.text.turns import CONTENT, Turn, turns_of
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.vocabulary import Ids, Vocabulary


def next_turn(vocabulary: Vocabulary, text: str, *, special: bool = False) -> Ids:
    """What follows a reply's content: its end, the user's turn, and the start of the next reply."""
    assert vocabulary.chat_template
    vocabulary.encode(text)  # so that a fault is placed in the user's text
    chat = Chat.of(("user", "?"), ("assistant", CONTENT), ("user", text if special else vocabulary.masked(text)))
    _, found, suffix = vocabulary.chat_template(chat).partition(CONTENT)
    if not found:
        raise InputError("This model's template leaves earlier replies out, so no turn can be added.")
    return vocabulary.encode_marked(suffix, opening=False)


def with_a_system_turn(turns: Sequence[Turn]) -> list[Turn]:
    """The turns to edit: a conversation without a system turn gets an empty one, of no tokens."""
    return list(turns) if turns and turns[0].role == "system" else [Turn("system", 0, 0, ""), *turns]


def with_texts(vocabulary: Vocabulary, ids: Ids, texts: Sequence[str]) -> Ids:
    """The conversation with these texts, one for each of its turns as `with_a_system_turn` lists them."""
    turns = with_a_system_turn(turns_of(vocabulary, ids))
    system, new_system = turns[0], texts[0]
    for turn, text in reversed(list(zip(turns, texts, strict=True))):  # from the end, so that the places stay true
        if text != turn.text and (turn is not system or (system.text and text)):
            ids = (
                *ids[: turn.after],
                *_reworded(vocabulary, ids[turn.after : turn.through], turn, text),
                *ids[turn.through :],
            )
    if bool(system.text) == bool(new_system):
        return ids
    # The template writes a system turn in, or out, along with the turn after it.
    first = with_a_system_turn(turns_of(vocabulary, ids))[1]
    opening = vocabulary.encode_chat(Chat.of(*[("system", new_system)] * bool(new_system), ("user", first.text)))
    end = next(turn.through for turn in turns_of(vocabulary, opening) if turn.role == "user")
    if first.role != "user":
        raise InputError("A system turn can be added or removed only before a user's turn.")
    return (*opening[:end], *ids[first.through :])


def _reworded(vocabulary: Vocabulary, ids: Ids, turn: Turn, text: str) -> Ids:
    """A turn's tokens with another text. The first and last of them may hold a blank of the template's too."""
    before, _, after = (
        vocabulary.spell(ids).decode(errors="replace").partition(turn.text) if turn.text else ("", "", "")
    )
    own = set(ids) & set(vocabulary.specials.values())  # such as those around a thought or a call of a tool
    tokens = vocabulary.encode(before + text + after, special=bool(own))
    if foreign := (set(tokens) & set(vocabulary.specials.values())) - own:
        name = vocabulary.pieces[min(foreign)].decode(errors="replace")
        raise InputError(f"{name} is the template's to write, so it cannot be typed into the {turn.role} turn.")
    return tokens


def messages_of(turns: Sequence[Turn]) -> list[dict[str, str]]:
    """As a request has them. An empty system turn, and a reply that has yet to start, are left out."""
    ends = (turns[0], turns[-1]) if turns else ()
    return [{"role": turn.role, "content": turn.text} for turn in turns if turn.text or turn not in ends]
