"""From a row of a table to a case. Every job that takes a table comes through here."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tokenwalk.engine.cases import expectations, promptfoo
from tokenwalk.engine.cases.case import FROM_COLUMN, Case
from tokenwalk.engine.cases.columns import report_unused
from tokenwalk.engine.cases.placeholders import PLACEHOLDER, Placeholders, has_placeholder, refuse_jinja
from tokenwalk.engine.cases.row_prompts import prompt_of_row
from tokenwalk.engine.cases.suite import Suite, SuiteRow
from tokenwalk.engine.cases.template import CaseTemplate, with_flags
from tokenwalk.engine.inputs.conversations import reads_as_finished
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.requests import NUMBER_KEYS, STOP_KEYS, literal_regex, spellings
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.table import cell_text
from tokenwalk.engine.inputs.values import naming, several, text_of
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.text.lookalikes import lookalike_note
from tokenwalk.models.errors import InputError, Option

WALKS_FOR_A_CASE = 32  # by default
REPLY = "reply"  # the column of a reply that is given
_TEXT_SETTINGS = ("stop", "ban_text", "regex")  # these may hold placeholders


class _Read(NamedTuple):
    case: Case
    columns: set[str]  # those that went into it
    empty: set[str]  # those that its prompt names, and its row lacks


def cases_of(suite: Suite, templates: Sequence[CaseTemplate], warn: Warn) -> list[list[Case]]:
    """For each template, a case for each row. The columns that none of them uses are named."""
    used, found, gaps = set[str](), [], dict[str, str]()
    for template in templates:
        for text in (*template.texts(), template.prompt.system or "", *template.job_texts):
            refuse_jinja(text)
        request = template.prompt.messages.settings if template.prompt.messages else {}
        if "schema" in template.settings:
            refuse_unfilled_schema({**request, **template.flags})
        cases = []
        for entry in suite.entries:
            case, columns, empty = _read(entry, template, warn, template.prompt)
            if empty:
                gaps.setdefault(entry.origin, min(empty))
            cases.append(case)
            used |= columns
        found.append(expectations.with_labels(cases))
    report_unused(suite, used, templates[0], warn)
    for origin, column in list(gaps.items())[:1]:
        more = f", as have {len(gaps) - 1:,} more" if len(gaps) > 1 else ""
        warn(f"{origin} has nothing to fill {{{{{column:.40}}}}} with{more}")
    for case in found[0]:
        if note := lookalike_note(_whole_text(case.prompt)):
            warn(f"{case.origin} {note}")
            break
    return found


def case_of_row(entry: SuiteRow, template: CaseTemplate, warn: Warn, shared: Prompt | None = None) -> Case:
    """The case of one row. `shared` is an edit of the template's prompt, to be filled in its place."""
    return _read(entry, template, warn, template.prompt if shared is None else shared).case


def filled_settings(settings: Mapping[str, Any], row: Placeholders) -> dict[str, Any]:
    """The settings with the placeholders of their stops, banned texts and regex filled."""
    filled = dict(settings)
    for name in _with_placeholders(settings):
        if name == "regex":
            filled[name] = row.fill_check(settings[name], literal_regex)
        else:
            filled[name] = [row.fill_check(text) for text in several(settings[name])]
    return filled


def refuse_unfilled_schema(settings: Mapping[str, Any]) -> None:
    """A schema that constrains the reply is the same for every row, so a placeholder in it would stay as it is."""
    if settings.get("schema") is None:
        return
    schema = Case().with_settings({"schema": settings["schema"]}).sampler.saved().get("schema")
    if found := PLACEHOLDER.search(json.dumps(schema, ensure_ascii=False)):
        advice = "; give each row its own schema, in a column json_schema"
        raise InputError(Option("schema"), f" holds {found[0]:.40}, which is not filled there", advice)


def without_placeholders(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that are the same for every row."""
    per_row = _with_placeholders(settings)
    return {name: value for name, value in settings.items() if name not in per_row}


def _with_placeholders(settings: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name in _TEXT_SETTINGS
        if any(isinstance(text, str) and has_placeholder(text) for text in several(settings.get(name)))
    ]


def _read(entry: SuiteRow, template: CaseTemplate, warn: Warn, shared: Prompt) -> _Read:
    with naming(entry.origin):
        row, others = entry.placeholders(), entry.placeholders()  # for the prompt, and for all else
        request = template.prompt.messages.settings if template.prompt.messages else {}
        flags, request = filled_settings(template.flags, others), filled_settings(request, others)
        for text in template.job_texts:
            others.fill(text)
        fills_others = bool(others.used) or any(has_placeholder(check.text) for check in template.checks)
        own = prompt_of_row(template, row, shared, fills_others=fills_others)
        promptfoo.check_variables(entry.cells.get("vars"), row.used)
        columns = {name for name in own.columns if _is_for_the_job(name, template)} | set(template.job_columns)

        prompt, reply = _without_reply(own.prompt, entry, template) if own.prompt else (shared, None)
        if prompt.messages and prompt.messages.refusal and not template.takes_server_requests:
            raise InputError(prompt.messages.refusal)
        case = Case(prompt, Sampler(seed=template.seed), id=entry.id, origin=entry.origin, row=entry.row, reply=reply)
        if template.reads_checks:
            case = replace(case, checks=expectations.checks_of(row, entry.folder, warn, template.checks))
            columns |= set(filter(expectations.is_check_column, entry.cells))
        sources = {} if own.is_request else dict.fromkeys(own.settings, FROM_COLUMN)
        case = with_flags(case, flags, {**request, **own.settings}, template.settings, sources)
    return _Read(case, columns | row.used | others.used, row.empty)


def _is_for_the_job(column: str, template: CaseTemplate) -> bool:
    """False for a setting that the job does not have, as `rank` has no temperature."""
    return column not in (*NUMBER_KEYS, *STOP_KEYS) or spellings(column)[0] in template.settings


def _without_reply(prompt: Prompt, entry: SuiteRow, template: CaseTemplate) -> tuple[Prompt, str | None]:
    """Take apart the prompt and the reply that a row gives, in its column or as its last turn."""
    reply = None
    if template.takes_reply and REPLY in entry.cells:
        cell = entry.cells[REPLY]
        reply = text_of(cell_text(cell) or cell, REPLY)
    chat = prompt.messages
    is_own = chat is not None and template.prompt.messages is None
    if not (chat and is_own and chat.open and chat.continue_final_message is None):
        return prompt, reply
    last = chat.messages[-1]["content"]
    if not reads_as_finished(last):
        return prompt, reply
    if template.takes_reply and reply is None and len(chat.messages) > 1:
        return replace(prompt, messages=replace(chat, messages=chat.messages[:-1], continue_final_message=False)), last
    raise InputError(
        f"its last turn, {last!r:.40}, reads as the assistant's finished reply, which the model would only go on from. "
        'Remove that turn; or if it is the start of the reply, add "continue_final_message": true to the row'
    )


def _whole_text(prompt: Prompt) -> str:
    return prompt.text + "".join(turn["content"] for turn in (prompt.messages.messages if prompt.messages else ()))
