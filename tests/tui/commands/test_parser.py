import re
from pathlib import Path

import pytest

from tokenwalk.tui.commands.parser import build, parse


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("next a --temperature -1", "--temperature must be a number of 0 or more"),
        ("next a --temperature nan", "--temperature must be a number of 0 or more"),
        ("next a --temperature inf", "--temperature must be a number of 0 or more"),
        ("next a --temperature 0,7", "decimal point"),
        ("next a --presence-penalty -0,7", "decimal point"),
        ("next a --top-p 1.5", "--top-p must be a number from 0 to 1"),
        ("next a --min-p -0.1", "--min-p must be a number from 0 to 1"),
        ("next a --typical-p 2", "--typical-p must be a number from 0 to 1"),
        ("next a --top-k 1.5", "--top-k must be a whole number of 0 or more"),
        ("next a --frequency-penalty 2.1", "--frequency-penalty must be a number from -2 to 2"),
        ("next a --repetition-penalty 0", "--repetition-penalty must be a number above 0"),
        ("next a --logit-bias 1=101", "--logit-bias must be a number from -100 to 100"),
        ("next a --logit-bias 1", "--logit-bias takes ID=VALUE"),
        ("next a --logit-bias 267=1", "--logit-bias: id 267 is not in the vocabulary, whose ids are 0 to 266"),
        ("next a --seed 9223372036854775808", "--seed must be a whole number from 0 to 9,223,372,036,854,775,807"),
        ("next a --order top-p,heat", "--order names 'heat'"),
        ("next a --preset openai", "--preset"),
        ("next a --top -1", "--top must be"),
        ("next a --temp 1", "unrecognized arguments: --temp"),
        ("next a b", "unrecognized arguments: b"),
        ("next --ids -1,2", "--ids: id -1"),
        ("next --ids 1,x", "--ids must be whole numbers"),
        ("next a --ids 1", "only one of"),
        ("next a --chat", "chat template"),
        ("next --ids 1 --chat", "cannot be used with --ids"),
        ("next", "give a TEXT"),
        ("next a --threads 0", "--threads must be"),
        ("complete a --n 0", "--n must be a whole number from 1 to 10,000"),
        ("complete a --best-of 10001", "--best-of must be a whole number from 1 to 10,000"),
        ("complete a --n 3 --best-of 2", "--best-of must be at least --n"),
        ("complete a --stop=", "--stop must be text"),
        ("search a --max-tokens 0", "--max-tokens must be"),
        ("rank a", "PROMPT and at least one PHRASE"),
        ("score a --jsonl -", "goes without TEXT"),
        ("models fetch", "needs a NAME"),
        ("walk", "invalid choice"),
    ],
)
def test_bad_usage_gives_status_2_and_one_line_that_names_it(shell, arguments, message):
    assert message in shell.refusal(*arguments.split())


def test_flags_may_stand_anywhere_among_the_arguments():
    options = parse(["rank", "likes", "--json", " a", "--threads", "1", " b"])
    assert (options.prompt, options.phrases, options.json) == ("likes", [" a", " b"], True)
    assert parse(["models", "fetch", "--precision", "int8", "gpt2"]).name == "gpt2"
    assert parse(["rank", "--json", "--", "-a", "-b"]).phrases == ["-b"]


def test_no_command_means_explore():
    assert parse([]).run == parse(["--model", "x"]).run == parse(["explore"]).run


def test_the_manual_names_every_command_and_flag_and_no_other_flag():
    docs = Path(__file__).parents[3] / "docs" / "reference"
    manual = "".join(page.read_text("utf-8") for page in docs.glob("*.md"))
    program, commands = build()
    flags = {flag for parser in (program, *commands.values()) for flag in parser._option_string_actions}
    assert [name for name in commands if f"tokenwalk {name}" not in manual] == []
    assert flags - set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", manual)) == set()
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", (docs / "commands.md").read_text("utf-8"))) - flags == set()


def test_a_flag_of_one_value_is_refused_the_second_time(shell):
    for flags in (["--temperature", 1, "--temperature", 0], ["--model", "toy", "--model=gpt2"], ["--top", 1] * 2):
        assert f"{flags[0]} takes one value, and is given twice" in shell.refusal("next", "a", *flags)


def test_flags_may_come_before_the_command():
    for arguments in (["learn", "--threads", "1"], ["--threads", "1", "learn"], ["--threads=1", "learn", "gpt2"]):
        assert (parse(arguments).run, parse(arguments).threads) == ("launch:learn", 1)
    assert parse(["--chat", "--model", "toy", "next", "a"]).job.__name__ == "NextJob"
    assert (parse(["--tree", "learn"]).run, parse(["--seed", "1", "Once"]).text) == ("launch:explore", "Once")
