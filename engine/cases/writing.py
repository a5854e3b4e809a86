"""From a prompt's tokens, with checks and a sampler, back to a row of a table of cases."""

import json
import re
import shlex
from collections.abc import Collection
from itertools import count
from typing import Any, NamedTuple

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.defaults import with_default_sampler
from tokenwalk.engine.cases.rows import case_of_row
from tokenwalk.engine.cases.suite import read_suite
from tokenwalk.engine.cases.template import CaseTemplate
from tokenwalk.engine.checks.kinds import rule_of
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.requests import NUMBER_KEYS
from tokenwalk.engine.sampling.presets import PENALTIES
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import BIAS
from tokenwalk.engine.text.turns import turns_of
from tokenwalk.engine.tree.turns import messages_of
from tokenwalk.models.model import Backend
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

_ID_WORDS = 5


class WrittenCase(NamedTuple):
    row: dict[str, Any]
    flags: list[str]  # for what no column can hold, quoted for a shell


def prompt_giving(vocabulary: Vocabulary, ids: Ids) -> Prompt | None:
    """The conversation or text that these tokens spell, as a user would give it. None if there is none."""
    if turns := turns_of(vocabulary, ids):
        messages = tuple(messages_of(turns))
        is_open = messages[-1]["role"] == "assistant"
        guesses = [Prompt(chat=True, messages=Chat(messages, continue_final_message=is_open or None))]
    else:
        text = vocabulary.spell(ids[ids[0] == vocabulary.start :]).decode(errors="replace")
        guesses = [Prompt(each, bos=bos) for bos in (False, True) for each in (text.removeprefix(" "), text)]
    spelled = vocabulary.spell(ids)
    return next((each for each in guesses if vocabulary.spell(each.context(vocabulary)) == spelled), None)


def written_case(case: Case, model: Backend, template: CaseTemplate, taken: Collection[str]) -> WrittenCase:
    """`template` is that of a run without options, and `taken` are the table's ids.

    The row is read back as `odds` would read it, so that the model's own defaults cannot change its sampler.
    """
    prompt, chat, flags = case.prompt, case.prompt.messages, ["--bos"] * case.prompt.bos
    row: dict[str, Any] = {"id": _new_id(prompt, taken)}
    row |= {"messages": list(chat.messages)} if chat else {"prompt": prompt.text}
    row |= {"continue_final_message": True} if chat and chat.open else {}
    for check in case.checks:
        rule, column = rule_of(check.kind), check.kind.replace("-", "_")
        if not rule.in_tables:
            flags.append(f"--{check.kind} {shlex.quote(check.text)}")
        elif column in row:
            row[column] = [*(row[column] if isinstance(row[column], list) else [row[column]]), check.text]
        else:
            row[column] = check.text if rule.placeholder else True
    row |= {key: value for key, value in {"stop": list(case.stops), "max_tokens": case.max_tokens}.items() if value}
    row |= _settings(case.sampler)

    def read_back() -> Sampler:
        (entry,) = read_suite([row], _ignore).entries
        return with_default_sampler(case_of_row(entry, template, _ignore), model, _ignore).sampler

    for name, _ in read_back().values:  # what the model would set, and the user has not
        if (key := name.replace("-", "_")) in NUMBER_KEYS and key not in row:
            row[key] = case.sampler.value(name)
    if _effect(read_back()) != _effect(case.sampler):
        preset = [] if case.sampler.preset != "default" else ["--preset default"]
        flags += [*preset, case.sampler.flags().rpartition("--seed")[0].strip()]
    return WrittenCase(row, list(filter(None, flags)))


def _settings(sampler: Sampler) -> dict[str, Any]:
    """Those that a request has keys for."""
    named = {name.replace("-", "_"): value for name, value in sampler.values}
    settings = {key: value for key, value in named.items() if key in NUMBER_KEYS}
    if BIAS in sampler.active:
        settings["logit_bias"] = {str(token): bias for token, bias in sampler.biases}
    if "regex" in sampler.active:
        settings["guided_regex"] = sampler.value("regex")
    if "schema" in sampler.active:
        settings["json_schema"] = json.loads(sampler.value("schema"))
    return settings


def _effect(sampler: Sampler) -> object:
    """All that the chances depend on. A preset matters only by the order, and by what the penalties count."""
    counts = sampler.preset if set(PENALTIES) & set(sampler.active) else None
    return [(stage, sampler.arguments(stage)) for stage in sampler.active if stage != "schema"], counts


def _new_id(prompt: Prompt, taken: Collection[str]) -> str:
    turns = prompt.messages.messages if prompt.messages else ()
    question = next((turn["content"] for turn in reversed(turns) if turn["role"] == "user"), prompt.text)
    stem = "-".join(re.findall(r"\w+", question[:200].lower())[:_ID_WORDS])[:40] or "case"
    return next(id for number in count(1) if (id := stem if number == 1 else f"{stem}-{number}") not in taken)


def _ignore(*warning: object) -> None:
    """The run itself will give these."""
