"""Real chat templates, rendered by tokenwalk and by transformers: `python -m scripts.benchmark.templates FOLDER`.

The exit status is 1 if a prompt differs, or if tokenwalk refuses a conversation that transformers renders whole.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from scripts.benchmark.peers import HERE, python_of
from tokenwalk.engine.inputs.messages import read_chat
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.text.chat import chat_template
from tokenwalk.models.text.rendering import rendered

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
SYSTEM = {"role": "system", "content": "Answer as a sailor."}
USER = {"role": "user", "content": "Is it windy in Tromsø?"}
AGAIN = {"role": "user", "content": "And tomorrow?"}
PLACE = {"type": "object", "properties": {"town": {"type": "string", "description": "where"}}, "required": ["town"]}
TOOLS = [{"type": "function", "function": {"name": "anemometer", "description": "Wind <now>", "parameters": PLACE}}]
CALL = {"id": "call00001", "type": "function", "function": {"name": "anemometer", "arguments": '{"town": "Bodø"}'}}
CALLED = [
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call00001", "name": "anemometer", "content": "nine knots"},
]


def reply(content, **more):
    return {"role": "assistant", "content": content, **more}


# Each request, and the texts that a whole prompt holds.
REQUESTS = {
    "system turn": ({"messages": [SYSTEM, USER, reply("Aye."), AGAIN]}, ["sailor"]),
    "tools": ({"messages": [USER], "tools": TOOLS}, ["anemometer"]),
    "tool call": ({"messages": [USER, *CALLED], "tools": TOOLS}, ["Wind", "Bod", "nine knots"]),
    "call without tools": ({"messages": [USER, *CALLED]}, ["Bod", "nine knots"]),
    "thinking off": ({"messages": [USER], "chat_template_kwargs": {"enable_thinking": False}}, []),
    "earlier thoughts": ({"messages": [USER, reply("Aye.", reasoning_content="It is coastal."), AGAIN]}, []),
    "open turn": ({"messages": [USER, reply("Aye, it ")]}, []),
    "open after <think>": ({"messages": [USER, reply("<think>It is coastal.</think>Aye, it")]}, []),
    "open after thoughts": ({"messages": [USER, reply("Aye, it", reasoning="It is coastal.")]}, []),
    "closed turn": ({"messages": [USER, reply("Aye.")], "add_generation_prompt": True}, []),
    "no new reply": ({"messages": [USER, reply("Aye.")], "add_generation_prompt": False}, []),
}
OUTCOMES = ("same", "both refuse", "refused, as a part is lost", "only tokenwalk renders", "WRONG")


def outcome(source, request, needed, theirs):
    """`theirs` is transformers' prompt, or None."""
    try:
        ours = rendered(chat_template(source, TOKENS), read_chat(request))
    except TokenwalkError as error:
        if theirs is None:
            return "both refuse", ""
        return ("WRONG" if all(text in theirs for text in needed) else "refused, as a part is lost"), str(error)
    if not all(text in ours for text in needed):
        return "WRONG", f"a part is lost: {ours!r}"
    if ours == theirs:
        return "same", ""
    if theirs is None or not all(text in theirs for text in needed):
        return "only tokenwalk renders", ""
    return "WRONG", f"\n  tokenwalk    {ours!r}\n  transformers {theirs!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the .jinja files, as llama.cpp's models/templates does")
    parser.add_argument("--python", help="an interpreter that has transformers; by default, the benchmark's peer")
    options = parser.parse_args()
    sources = {path.stem: path.read_text("utf-8") for path in sorted(options.folder.glob("*.jinja"))}
    if not sources:
        parser.error(f"{options.folder} holds no .jinja file")
    asked = [list(sources.values()), [request for request, _ in REQUESTS.values()], TOKENS]
    peer = [options.python or python_of("torch"), "-P", HERE / "templates_peer.py"]
    answer = subprocess.run(peer, input=json.dumps(asked), stdout=subprocess.PIPE, text=True, check=True)
    version, prompts = json.loads(answer.stdout)
    counts = {kind: Counter() for kind in REQUESTS}
    for (name, source), row in zip(sources.items(), prompts, strict=True):
        for (kind, (request, needed)), theirs in zip(REQUESTS.items(), row, strict=True):
            result, detail = outcome(source, request, needed, theirs)
            counts[kind][result] += 1
            if result == "WRONG":
                print(f"{name}, {kind}: {detail}", file=sys.stderr)
    counts["all"] = sum(counts.values(), Counter())
    print(f"{len(sources)} templates, against transformers {version}\n")
    print(f"| request | {' | '.join(OUTCOMES)} |\n{'| --- ' * (len(OUTCOMES) + 1)}|")
    for kind, count in counts.items():
        print(f"| {kind} | {' | '.join(str(count[each]) for each in OUTCOMES)} |")
    sys.exit(1 if counts["all"]["WRONG"] else 0)


if __name__ == "__main__":
    main()
