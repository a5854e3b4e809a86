"""Whether what real chat templates write is read back: `python -m scripts.benchmark.templates_replies FOLDER`.

Each template writes a thought with an answer, and tool calls, which are harder than those that tokenwalk probes it
with. The exit status is 1 if any is misread without the check being refused.
"""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path

from scripts.benchmark.templates import TOKENS
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.prompts import calls_written, refuse_unreadable, written_reply
from tokenwalk.engine.checks.reply import read_reply
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import chat_template

THOUGHT, ANSWER = "Is 3 < 4? Perhaps {Canberra}.", "It is <b>Sydney</b>.\n\n[1] Or so."
ARGUMENTS = [
    {"town": 'Bodø, "N": {x}\nline 2', "days": 2, "gusts": True, "at": {"hours": [6, 18.5], "zone": "CET"}},
    {"town": "Oslo"},
]
TYPES = {"town": "string", "days": "integer", "gusts": "boolean", "at": "object"}
FIELDS = {name: {"type": kind, "description": name} for name, kind in TYPES.items()}
PARAMETERS = {"type": "object", "properties": FIELDS, "required": ["town"]}
TOOLS = [{"type": "function", "function": {"name": "get_wind", "description": "Wind", "parameters": PARAMETERS}}]
# A template goes on past the end of the turn, where a walk stops. This is one mark, and then the next turn's opening.
END_OF_TURN = re.compile(r"\s*((<[^<>]+>|\[e~\[)\s*(</s>)?)?")
OUTCOMES = ("read back whole", "refused", "MISREAD", "cannot write one")


def thought_outcome(template):
    thoughts = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), THOUGHT)
    prefill, text, _ = written_reply(template, {"content": ANSWER, **thoughts})
    if THOUGHT not in text:
        return "cannot write one", text
    refuse_unreadable(template, tools=False)
    reply = read_reply(text, prefill, ended=True)
    is_whole = reply and reply.thoughts == THOUGHT and reply.text.startswith(ANSWER)
    is_whole = is_whole and END_OF_TURN.fullmatch(reply.text.removeprefix(ANSWER))
    is_exact = never_fails_early(Judge([Check("not-match", "Canberra")], prefill), text)
    return "read back whole" if is_whole and is_exact else "MISREAD", text


def call_outcome(template):
    for count in (2, 1):  # some templates take only one call in a turn
        wanted = [{"name": "get_wind", "arguments": each} for each in ARGUMENTS[:count]]
        calls = [{"id": f"call0000{at}", "type": "function", "function": each} for at, each in enumerate(wanted)]
        prefill, text, _ = written_reply(template, {"content": "", "reasoning_content": "", "tool_calls": calls}, TOOLS)
        if "get_wind" in text and (count == 1 or "Oslo" in text):
            break
    else:
        return "cannot write one", text
    refuse_unreadable(template, tools=True)
    judge = Judge([Check("expected", json.dumps(wanted[0]))], tools=True)
    is_whole = calls_written(text) == wanted and judge(text) and never_fails_early(judge, text)
    return "read back whole" if is_whole else "MISREAD", prefill + text


def never_fails_early(judge, text):
    return False not in judge.many([text[:size] for size in range(len(text))], ended=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the .jinja files, as llama.cpp's models/templates does")
    paths = sorted(parser.parse_args().folder.glob("*.jinja"))
    if not paths:
        parser.error("the folder holds no .jinja file")
    counts = {"a thought": Counter(), "tool calls": Counter()}
    for path in paths:
        template = chat_template(path.read_text("utf-8"), TOKENS)
        for (what, count), outcome in zip(counts.items(), (thought_outcome, call_outcome), strict=True):
            try:
                result, detail = outcome(template)
            except InputError as error:
                result, detail = "refused", str(error)
            count[result] += 1
            if result in ("refused", "MISREAD"):
                print(f"{path.stem}, {what}: {result}: {detail!r}", file=sys.stderr)
    print(f"{len(paths)} templates\n\n| writing | {' | '.join(OUTCOMES)} |\n{'| --- ' * (len(OUTCOMES) + 1)}|")
    for what, count in counts.items():
        print(f"| {what} | {' | '.join(str(count[each]) for each in OUTCOMES)} |")
    sys.exit(1 if any(count["MISREAD"] for count in counts.values()) else 0)


if __name__ == "__main__":
    main()
