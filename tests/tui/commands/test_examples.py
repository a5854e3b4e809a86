"""Every example in the README and the docs runs, and prints what the page shows.

A `console` block is a transcript, and those of a page are replayed in order. A `sh` block holds commands without their
output. In a transcript, a line of "…" stands for lines that are left out.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tokenwalk.tui.commands.parser import parse

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "docs" / "examples"
PAGES = {
    str(path.relative_to(ROOT)).removeprefix("docs/"): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if path.name != "own-stage.md"  # which needs its stage installed, and has a test of its own
}
NUMBER = re.compile(r"-?\d[\d,]*\.?\d*")


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.S | re.M)
    return [re.sub(r"\\\n *", "", body) for kind, body in found if kind == language]


def expand(page, command):
    """The command with the shell variables that its page sets."""
    variables = dict(re.findall(r'^([A-Z]+)="(.*)"$', "".join(blocks(page, "sh")), re.M))
    return re.sub(r"\$([A-Z]+)", lambda name: variables.get(name[1], name[0]), command)


def marks(commands):
    return [pytest.mark.large] if re.search("SmolLM2|pythia", commands) else []


def lone_commands():
    for page in PAGES:
        for command in re.findall(r"(?:^| )(tokenwalk(?: .*)?)$", "".join(blocks(page, "sh")), re.M):
            command = expand(page, command)
            yield pytest.param(command, marks=marks(command), id=f"{page} {command[10:70]}")


def transcripts():
    for page in PAGES:
        if transcript := expand(page, "".join(blocks(page, "console"))):
            yield pytest.param(transcript, marks=marks(transcript), id=page)


@pytest.fixture
def reader(real, tmp_path, monkeypatch):
    """A shell in a copy of docs/examples, with the other files that the pages speak of."""
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))
    token = {"token": "Hi", "logprob": -1, "top_logprobs": []}
    files = {
        "README.md": PAGES["README.md"],
        "story.loom.json": '{"text": "Once upon a time"}',
        "request.json": (EXAMPLES / "trip.json").read_text("utf-8"),
        "response.json": json.dumps({"choices": [{"message": {"content": "Hi"}, "logprobs": {"content": [token]}}]}),
    }
    files["log.jsonl"] = (files["response.json"] + "\n") * 212
    for name, text in files.items():
        Path(name).write_text(text, "utf-8")
    real.json("import", "story.loom.json", "--tree", "story")
    return real


def words_of(command):
    """The arguments, with each "$(cat FILE)" replaced by that file's text."""
    words = shlex.split(command, comments=True)[1:]
    return [
        re.sub(r"\$\(cat (.*)\)", lambda file: Path(file[1]).read_text("utf-8").rstrip("\n"), each) for each in words
    ]


def same(printed, shown):
    """A last digit may round the other way."""
    if NUMBER.sub("#", printed).split() != NUMBER.sub("#", shown).split():
        return False
    return all(
        abs(float(a.replace(",", "")) - float(b.replace(",", "")))
        <= ("." in b) * 1.01 * 10 ** -len(b.partition(".")[2])
        for a, b in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True)
    )


def assert_shows(shown, out, err=""):
    """Each line that is shown is on stderr, or is the next on stdout. Only a "…" may pass over lines of stdout."""
    left, may_skip = out.splitlines(), False
    for line in shown.splitlines():
        if line == "…":
            may_skip = True
        elif not any(same(each, line) for each in err.splitlines()):
            place = next((i for i, each in enumerate(left) if same(each, line)), None)
            assert place == 0 or (place and may_skip), f"{line}\n is not next in\n{out}{err}"
            left, may_skip = left[place + 1 :], False
    assert may_skip or not left, f"the page leaves out {left}"


@pytest.mark.parametrize("command", lone_commands())
def test_a_command_runs(reader, command):
    printed = ""
    for part in command.split(" | "):
        if parse(words_of(part)).run.startswith("launch:"):  # the app needs a terminal, and perhaps a server
            return
        if re.search(r"://|--cases|--resume|\.gguf", part):  # these need the reader's server or files, so only parse
            return
        status, printed, errors = reader(*words_of(part), stdin=printed.encode())
        assert status == 0, errors


@pytest.mark.parametrize("transcript", transcripts())
def test_a_page_shows_what_its_commands_print(reader, transcript):
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*?)(?:\$ echo \$\?\n(\d+)\n)?(?=\$ (?!echo)|\Z)", transcript, re.M)
    assert len(steps) == len(re.findall(r"^\$ (?!echo)", transcript, re.M))
    for command, shown, shown_status in steps:
        if command.startswith("cat "):
            assert_shows(shown, Path(command.split()[1]).read_text("utf-8"))
        else:
            status, out, err = reader(*words_of(command))
            assert status == int(shown_status or 0), f"{command}\n{out}{err}"
            assert_shows(shown, out, err)


@pytest.mark.parametrize("page", ["README.md", "scoring.md", "reference/python.md"])
def test_python_prints_what_its_comments_say(reader, capsys, page):
    program = "".join(blocks(page, "python"))
    exec(program, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)
