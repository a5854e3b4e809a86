"""One model's pass over a study's table: its rows with their figures, and how two columns compare."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.table import InputTable
from tokenwalk.engine.jobs.surprisal.design import Design
from tokenwalk.engine.jobs.surprisal.logprobs import TextReader
from tokenwalk.engine.jobs.surprisal.spans import FIGURES, SHARED_TOKEN, Record, StimulusReading, Tokenised, tokenise
from tokenwalk.engine.jobs.surprisal.stimuli import Part, Stimulus, batches, size_of
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids

_ADDED = {"model", "column", "note", "error", "impossible", *FIGURES["word"], *FIGURES["token"]}
_UNKNOWN = "the model does not tell a token's logprob, so the figures that need it are empty"


@dataclass
class Contest:
    """How often the first of two columns is the likelier. A tie counts against it."""

    first_likelier: int = 0
    pairs: int = 0

    def add(self, first: float | None, second: float | None) -> None:
        """Count a pair of surprisals, if both are known."""
        if first is not None and second is not None:
            self.pairs += 1
            self.first_likelier += first < second


def output_names(columns: Sequence[str]) -> dict[str, str]:
    """Return the name that each of the table's columns has in the output."""
    names = {name: name for name in columns}
    for name in _ADDED & set(columns):
        while names[name] in columns:
            names[name] += "_input"
    return names


def output_header(table: InputTable, by: str) -> list[str]:
    return [*output_names(table.columns).values(), "model", "column", *FIGURES[by], "note", "error"]


class Scorer:
    """Scores a table with one model. `window_note` gives the note for a text of so many tokens, or ""."""

    def __init__(
        self,
        predictor: Predictor,
        label: str,
        start: Ids,
        by: str,
        stride: int | None,
        window_note: Callable[[int], str],
    ) -> None:
        self._predictor, self._label, self._start, self._by = predictor, label, start, by
        self._stride, self._window_note = stride, window_note
        self.plain, self.corrected = Contest(), Contest()
        self.notes = Counter[str]()  # how many texts each of the model's notes applies to
        self.first_places: dict[str, str] = {}  # by note
        self.failed, self.first_error = 0, ""

    def rows(self, table: InputTable, design: Design, progress: Callable[[int], None]) -> Iterator[Record]:
        """Yield the output's rows in the table's order. `progress` is told the `size_of` the rows that are done."""
        reader = TextReader(self._predictor, self._stride, correcting=self._by != "token" or len(design.columns) == 2)
        names, empty = output_names(table.columns), dict.fromkeys(output_header(table, self._by))
        done = size = 0

        def report(share: float) -> None:
            progress(done + int(share * size))

        for batch in batches(table, design):
            rows = {part.number: part.row for stimulus in batch for part in stimulus.parts}
            done, size = done + size, sum(size_of(row, design) for row in rows.values())
            readings = self._read(reader, batch, report)
            if len(design.columns) == 2:
                self._compare(readings)
            found = [
                (part.number, part, stimulus.column.label, record)
                for stimulus, reading in readings
                for part, record in self._records(stimulus, reading)
            ]
            for _, part, column, record in sorted(found, key=itemgetter(0)):
                cells = {names[name]: cell for name, cell in part.row.cells.items()}
                note = "; ".join(filter(None, [part.note, record.get("note")]))
                own = {"model": self._label, "column": column, "note": note or None, "error": part.error or None}
                yield empty | cells | record | own

    def _read(
        self, reader: TextReader, batch: Sequence[Stimulus], progress: Callable[[float], None]
    ) -> list[tuple[Stimulus, StimulusReading | None]]:
        """Return each stimulus with its reading. One that has none has an error in a part."""
        prepared = [self._tokenise(stimulus) for stimulus in batch]
        places = iter(reader.read([(tokens.ids, tokens.first) for _, tokens in prepared if tokens], progress))
        vocabulary = self._predictor.vocabulary
        return [
            (stimulus, tokens and StimulusReading(stimulus, tokens, next(places), vocabulary))
            for stimulus, tokens in prepared
        ]

    def _tokenise(self, stimulus: Stimulus) -> tuple[Stimulus, Tokenised | None]:
        if not stimulus.text:
            return stimulus, None
        try:
            return stimulus, tokenise(self._predictor.vocabulary, self._start, stimulus, self._by)
        except InputError as error:
            parts = [part._replace(error=part.error or str(error)) for part in stimulus.parts]
            return stimulus._replace(parts=parts), None

    def _compare(self, readings: Sequence[tuple[Stimulus, StimulusReading | None]]) -> None:
        wholes = [reading.whole() if reading and not _error(stimulus) else {} for stimulus, reading in readings]
        for first, second in zip(wholes[::2], wholes[1::2], strict=True):
            self.plain.add(first.get("surprisal"), second.get("surprisal"))
            self.corrected.add(first.get("corrected_surprisal"), second.get("corrected_surprisal"))

    def _records(self, stimulus: Stimulus, reading: StimulusReading | None) -> list[tuple[Part, Record]]:
        if error := _error(stimulus):
            self.failed, self.first_error = self.failed + 1, self.first_error or error
        window = self._take_notes(reading) if reading else ""
        records: list[tuple[Part, Record]]
        if self._by == "text":
            records = [(_joined(stimulus), reading.whole() if reading and not error else {})]
        else:
            records = list(reading.records(self._by)) if reading else [(part, {}) for part in stimulus.parts]
        for _, record in records if window else ():
            record["note"] = "; ".join(filter(None, [record.get("note"), "the text is longer than the context"]))
        return records

    def _take_notes(self, reading: StimulusReading) -> str:
        """Count the notes that apply to a reading, and return the one about its window, or ""."""
        tokens = reading.tokens
        notes = [self._window_note(tokens.first + len(reading.places))]
        if self._by in ("word", "row") and any(word.shared for word in tokens.words):
            notes.append(SHARED_TOKEN)
        if any(place.logprob is None for place in reading.places[0 if tokens.first else 1 :]):
            notes.append(_UNKNOWN)
        for note in filter(None, notes):
            self.notes[note] += 1
            self.first_places.setdefault(note, reading.stimulus.parts[0].row.place)
        return notes[0]


def _error(stimulus: Stimulus) -> str:
    return next((part.error for part in stimulus.parts if part.error), "")


def _joined(stimulus: Stimulus) -> Part:
    """Return a group as one row: its whole text, and the cells in which its rows agree."""
    first, *others = stimulus.parts
    if not others:
        return first
    cells = {
        name: cell for name, cell in first.row.cells.items() if all(each.row.cells.get(name) == cell for each in others)
    }
    error = _error(stimulus)
    if not error:
        cells[stimulus.column.name] = stimulus.text.lstrip(" ")
    note = "; ".join(dict.fromkeys(part.note for part in stimulus.parts if part.note))
    return first._replace(row=first.row._replace(cells=cells), note=note, error=error)
