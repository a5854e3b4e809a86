"""`surprisal`: a table of texts, scored by word, token, row or text."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.delimited import Writer
from tokenwalk.engine.inputs.files import Source
from tokenwalk.engine.inputs.sources import table_from
from tokenwalk.engine.inputs.table import TEXT, Row
from tokenwalk.engine.inputs.values import listed, text_of
from tokenwalk.engine.jobs.score.job import StrideOption, window_note
from tokenwalk.engine.jobs.surprisal.design import TEXT_NAMES, design_of
from tokenwalk.engine.jobs.surprisal.groups import check_groups, lone_row
from tokenwalk.engine.jobs.surprisal.logprobs import start_token
from tokenwalk.engine.jobs.surprisal.spans import FIGURES, Record
from tokenwalk.engine.jobs.surprisal.stimuli import batches, size_of
from tokenwalk.engine.jobs.surprisal.study import Contest, Scorer, output_header
from tokenwalk.engine.options.output import Destination, ForceOption, output_option
from tokenwalk.engine.options.prompt import EncodingOption
from tokenwalk.engine.results.report import Aside, Output, Raw
from tokenwalk.engine.results.result import ModelResult, Result, as_json, finite, unlisted
from tokenwalk.engine.runner.batches import Batch, run_batches
from tokenwalk.engine.runner.handle import Handle, Loaded
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.text.tokens import token_text
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.spec import labels

Columns = str | int | Sequence[str | int] | None
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_UNWRITABLE = (".xlsx", ".xls", ".ods", ".parquet", ".feather", ".rds", ".rdata", ".sav", ".dta", ".gz", ".zip")


@dataclass(frozen=True, kw_only=True)
class Method(ModelResult):
    """What a paper should say of one model."""

    revision: str
    start_token: str | None
    served: str | None = None  # which of a server's models

    def __str__(self) -> str:
        start = f"the start token {self.start_token} precedes each text"
        if self.start_token is None:
            start = "no start token, so a word that nothing precedes has no figures, and is not in its text's total"
        name = f"{self.served} at {self.model}" if self.served else self.model
        return f"{name} ({self.precision}, revision {self.revision[:12] or 'unknown'}): {start}"


@dataclass(frozen=True, kw_only=True)
class Surprisals(Result):
    """A table's rows with their figures."""

    models: tuple[Method, ...]
    first_likelier: dict[str, int] | None = None  # with two columns: by model, in how many rows
    pairs: dict[str, int] | None = None  # and in how many both have a figure
    corrected_first_likelier: dict[str, int] | None = None  # the same two, by the corrected figure
    corrected_pairs: dict[str, int] | None = None
    _rows: tuple[Record, ...] = unlisted()

    def rows(self) -> list[dict[str, Any]]:
        """One row for each word, token, row or text. A probability of 0 has infinite figures."""
        return [dict(row) for row in self._rows]

    def to_dict(self) -> dict[str, Any]:
        """Exactly what the command prints with `--json`."""
        return {"rows": [json_row(row) for row in self._rows]} | as_json(self)  # type: ignore[no-any-return]


def json_row(row: Record) -> Record:
    listed = {
        key: finite(cell) if isinstance(cell, float) else cell
        for key, cell in row.items()
        if cell is not None or key not in ("note", "error")
    }
    return listed | {"impossible": True} if row["logprob"] == -math.inf else listed


def _columns(help: str) -> Any:
    return option((), help, placeholder="NAME", kind="other")


@dataclass(frozen=True)
class SurprisalJob(Job[Surprisals], EncodingOption, StrideOption, ForceOption):
    """Score a table of texts, word by word.

    `table` is a file's path, a list of texts or of dicts, or a data frame. `others` are further models, loaded or
    named. The result's `rows()` are the table's, with the figures. A row that cannot be scored has an `error`.
    """

    table: Source | Iterable[str | Mapping[str, Any]] | None = option(
        None, "CSV, TSV, JSON Lines, a JSON list or a text a line; - for stdin", placeholder="FILE", kind="file"
    )
    _: KW_ONLY
    column: Columns = _columns("the texts; two are compared")
    after_column: Columns = _columns("context that is not scored: one, or one for each column")
    group: Columns = _columns("rows that agree here are one text")
    order_column: str | None = option(None, "the numbers that order a group's rows", placeholder="NAME")
    by: Literal["word", "token", "row", "text"] = option("word", "what a row of the output is", tuple(FIGURES))
    no_bos: bool = option(False, "use no start token, so that a first word has no figures")
    start_token: str | None = option(None, "default: the token that separates documents")
    output: Destination | None = output_option("a .csv, .tsv or .jsonl file; default: CSV on stdout")
    raw_cells: bool = option(False, "write text that looks like a formula as it is")
    others: Sequence[Loaded | str] = ()

    def run(self, handle: Handle) -> Run[Surprisals]:
        path, ending = self.free_path(self.output), self._ending(as_json=False)
        study = Study(self, handle)
        yield Progress("Scoring")
        rows = list(study.rows())
        if path:
            self.write(path, study.written(rows, ending))
        if study.failure:
            handle.warn(study.failure)
        return study.result(rows)

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        """Rows are written as they come, and none is kept."""
        path, ending = self.free_path(self.output), self._ending(as_json=as_json)
        study = Study(self, handle)
        if not self.column and study.table.columns != [TEXT]:
            yield Aside(f'scoring the column "{study.design.columns[0].name}"')
        pieces = study.written(study.rows(lambda method: handle.warn(str(method))), ending)
        if path:
            self.write(path, pieces)
        yield from [Aside(f"wrote {path}")] if path else map(Raw, pieces)
        for model, (plain, corrected) in study.contests.items():
            first, second = (column.label for column in study.design.columns)
            also = f", and by the corrected figure in {_share(corrected)}" if corrected.pairs else ""
            yield Aside(f'{model}: "{first}" is likelier than "{second}" in {_share(plain)}{also}')
        if study.failure:
            raise InputError(study.failure)

    def _ending(self, *, as_json: bool) -> str:
        """The file ending of the format to write."""
        ending = path.suffix.lower() if (path := self.free_path(self.output)) else ""
        if ending in _UNWRITABLE or (as_json and ending in _SEPARATORS):
            raise InputError(f"{path} promises a format that {'--json' if as_json else 'surprisal'} does not write")
        return ".json" if as_json and ending not in _JSON_LINES else ending


class Study:
    """A table and how to score it. Making one checks both, and `rows` then does the work."""

    def __init__(self, job: SurprisalJob, handle: Handle) -> None:
        if job.no_bos and job.start_token is not None:
            raise InputError("give ", Option("no_bos"), " or ", Option("start_token"), ", not both")
        if job.table is None:
            raise InputError("surprisal needs a FILE of texts")
        self._job, self._warn = job, handle.warn
        handles = [handle, *(handle.named(other, "others") for other in listed(job.others, Option("others")))]
        distinct = {each.choice: each for each in handles}
        self._names = dict(zip(distinct.values(), labels(list(distinct)), strict=True))
        columns, afters, groups = (_names(job, name) for name in ("column", "after_column", "group"))
        wanted = [*columns, *afters, *groups, *filter(None, [job.order_column])]
        self.table = table_from(job.table, "the table", wanted, TEXT_NAMES, handle.warn, job.encoding)
        self.design = design_of(self.table, columns, afters, groups, job.order_column)
        check_groups(self.table, self.design)
        self._size = sum(size_of(row, self.design) for row in self.table.rows())
        self._warn_of_cells()
        self._methods: list[Method] = []
        self.contests: dict[str, tuple[Contest, Contest]] = {}  # by model: the plain one and the corrected one
        self._failed, self._first_error = 0, ""

    def _warn_of_cells(self) -> None:
        if lone := lone_row(self.table, self.design):
            self._warn(f"{lone.place} is a text by itself, since no other row agrees with it in ", Option("group"))
        stimuli = (stimulus for batch in batches(self.table, self.design) for stimulus in batch)
        noted = (part for stimulus in stimuli for part in stimulus.parts if part.note)
        if first := next(noted, None):
            self._warn(
                f"{first.row.place}: {first.note}; {counted(1 + sum(1 for _ in noted), 'note')} in all, in the output"
            )

    def rows(self, loaded: Callable[[Method], None] = lambda _: None) -> Iterator[Record]:
        """Yield each model's rows."""
        for handle, name in list(self._names.items())[1:]:  # a mistyped name should not show after an hour's work
            start_token(handle.vocabulary(), self._job.start_token, name)
        each_model = [Batch(handle, self.table.rows()) for handle in self._names]
        return run_batches(each_model, lambda predictor, own: self._score(predictor, own[0], loaded), keep=0)

    def _score(self, predictor: Predictor, batch: Batch[Row], loaded: Callable[[Method], None]) -> Iterator[Record]:
        job, name, identity = self._job, self._names[batch.handle], predictor.model.identity
        start = () if job.no_bos else (start_token(predictor.vocabulary, job.start_token, name),)
        method = Method(
            model=name,
            precision=identity.precision,
            revision=identity.revision,
            start_token=token_text(predictor.vocabulary.spell(start)) if start else None,
            served=identity.served,
        )
        self._methods.append(method)
        loaded(method)
        context, which = predictor.model.context, f" ({len(self._methods)} of {len(self._names)})"
        work = f"Scoring with {name}{which if len(self._names) > 1 else ''}"
        scorer = Scorer(predictor, name, start, job.by, job.stride, lambda size: window_note(size, context, job.stride))
        yield from scorer.rows(self.table, self.design, lambda done: batch.handle.progress(work, done, self._size))
        for note, count in scorer.notes.items():
            more = f" and {count - 1:,} more" if count > 1 else ""
            self._warn(f"{name}, {scorer.first_places[note]}{more}: {note}")
        if len(self.design.columns) == 2:
            self.contests[name] = scorer.plain, scorer.corrected
        self._failed, self._first_error = self._failed + scorer.failed, self._first_error or scorer.first_error

    def result(self, rows: Sequence[Record] = ()) -> Surprisals:
        """Return the result, once `rows` has ended."""
        contests = self.contests.items()
        return Surprisals(
            models=tuple(self._methods),
            first_likelier={name: plain.first_likelier for name, (plain, _) in contests} or None,
            pairs={name: plain.pairs for name, (plain, _) in contests} or None,
            corrected_first_likelier={name: corrected.first_likelier for name, (_, corrected) in contests} or None,
            corrected_pairs={name: corrected.pairs for name, (_, corrected) in contests} or None,
            _rows=tuple(rows),
        )

    @property
    def failure(self) -> str:
        return f"{counted(self._failed, 'text')} could not be scored; {self._first_error}" if self._failed else ""

    def written(self, rows: Iterable[Record], ending: str) -> Iterator[str]:
        """The rows as a file of this ending. Nothing comes until the model has loaded."""
        pieces = self._json(rows, ending) if ending in (*_JSON_LINES, ".json") else self._delimited(rows, ending)
        return (piece.encode(errors="backslashreplace").decode() for piece in pieces)  # JSON allows lone surrogates

    def _json(self, rows: Iterable[Record], ending: str) -> Iterator[str]:
        texts = (json.dumps(json_row(row), allow_nan=False) for row in rows)
        if ending in _JSON_LINES:
            yield from (text + "\n" for text in texts)
            return
        yield '{"rows": [' + next(texts, "")
        yield from (", " + text for text in texts)
        rest = {key: value for key, value in self.result().to_dict().items() if key != "rows"}
        yield "], " + json.dumps(rest).removeprefix("{") + "\n"

    def _delimited(self, rows: Iterable[Record], ending: str) -> Iterator[str]:
        writer = Writer(_SEPARATORS.get(ending, ","), raw=self._job.raw_cells)
        mark = "\ufeff" if ending in _SEPARATORS else ""  # without it, Excel does not read a file as UTF-8
        header = mark + writer.line(output_header(self.table, self._job.by))
        for row in rows:
            yield header + writer.line(row.values())
            header = ""
        if writer.guarded:
            cells = counted(writer.guarded, "cell")
            self._warn(
                f"{cells} that a spreadsheet would run as a formula got a ' in front; ",
                Option("raw_cells"),
                " leaves it out",
            )


def _share(contest: Contest) -> str:
    count = f"{contest.first_likelier:,} of {counted(contest.pairs, 'row')}"
    return f"{count} ({contest.first_likelier / contest.pairs:.1%})" if contest.pairs else count


def _names(job: SurprisalJob, option: str) -> list[str]:
    """Return the columns that an option names: one or a list, each by its name or its number."""
    value = getattr(job, option)
    names = [value] if isinstance(value, str | int) else listed(value, Option(option))
    return [str(name) if type(name) is int else text_of(name, Option(option)) for name in names]


JOB = SurprisalJob
