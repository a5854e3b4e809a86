"""Table models on which the chance of passing along one failing reply is known exactly."""

import tokenwalk

PROMPT = "start"


def planted_reply(folder, chances, *, stay=0.75, sentence=12, wander=False):
    """Return a model and its reply. `chances` are those of passing after the prompt and after each token.

    The reply's token is drawn with the chance `stay`, or less where the chance moves too far for that. Any other token
    leads to "pass" or "fail": at once, or with `wander` after as many tokens as the reply has left. Every `sentence`-th
    token is a full stop.
    """
    length, tables, reply, ending = len(chances) - 1, [], "", PROMPT
    for place in range(length):
        before, after = chances[place : place + 2]
        own = min(stay, 0.9 * before / after if after > before else 1, 0.9 * (1 - before) / (1 - after))
        otherwise = (before - own * after) / (1 - own)
        token = "。" if sentence and place % sentence == sentence - 1 else f" w{place}"
        tables.append(
            _table(
                ending, {token: own, f"good{place}": (1 - own) * otherwise, f"bad{place}": (1 - own) * (1 - otherwise)}
            )
        )
        for track, verdict in (("good", "pass"), ("bad", "fail")):
            goes_on = wander and place < length - 1
            tables.append(_table(f"{track}{place}", {f"{track}{place + 1}" if goes_on else verdict: 1}))
        reply, ending = reply + token, ending + token if token == "。" else token
    tables.append(_table(ending, {"pass": chances[-1], "<end>": 1 - chances[-1]}))
    (folder / "planted.toml").write_text("\n".join(tables), "utf-8")
    return tokenwalk.load(folder / "planted.toml"), reply


def _table(ending, weights):
    return "\n".join([f'["{ending}"]', *(f'"{token}" = {weight:.9f}' for token, weight in weights.items())])


def steps(*levels):
    """The chances for (tokens, chance) pairs."""
    return [chance for tokens, chance in levels for _ in range(tokens)]
