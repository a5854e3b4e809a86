"""`rank`: phrases as continuations of a prompt, or the choices of many cases."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.placeholders import has_placeholder
from tokenwalk.engine.cases.rows import cases_of
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import score_phrases
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.jobs.rank.questions import ANSWERS, CHOICES, Question, index_of, question_of
from tokenwalk.engine.jobs.rank.result import Answered, RankedPhrase, Ranking, answered, best_first, probability_of
from tokenwalk.engine.options.cases import CasesOptions
from tokenwalk.engine.options.prompt import KeepOption, text_argument
from tokenwalk.engine.results.result import made_by, scored
from tokenwalk.engine.runner.batches import Batch, chunks, run_batches
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.text.spacing import spaced
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids

_CASES_AT_ONCE = 16


@dataclass(frozen=True)
class RankJob(Job[Ranking], CasesOptions, KeepOption):
    """Rank phrases as continuations of a prompt.

    With `cases`, each has `choices` and an `answer`, and the result gives the accuracy.
    """

    prompt: str | None = text_argument("PROMPT")
    phrases: Sequence[str] = option((), "each gets the leading space that it needs", placeholder="PHRASE")
    _: KW_ONLY
    expected: str | int | None = option(
        None, "the right choice: its text, its letter or its index from 0", placeholder="VALUE", kind="other"
    )

    def prepare(self, handle: Handle) -> Case | list[Question]:
        prompt, phrases = self._arguments()
        if self.cases is not None:
            return self._questions(prompt, phrases, handle.warn)
        if not phrases or "" in phrases:
            raise InputError("a PHRASE cannot be empty" if phrases else "rank needs a PROMPT and at least one PHRASE")
        return self.case_of(prompt, handle.warn)

    def run_on(self, handle: Handle, subject: Case | list[Question]) -> Run[Ranking]:
        """Rank the phrases after one case, or answer the questions of a table."""
        if not isinstance(subject, Case):
            return (yield from self._run_cases(handle, subject))
        phrases = self._arguments()[1]
        question = Question(subject, phrases, None if self.expected is None else index_of(self.expected, phrases))
        with handle.running(keep=self.keep) as predictor:
            ids, texts = self._joined(predictor, question)
            yield Progress("Scoring")
            (found,) = self._phrases(predictor, [(ids, list(dict.fromkeys(texts)))])
        ranking = Ranking(**made_by(predictor), results=best_first(found), probability=probability_of(found))
        if question.answer is None:
            return ranking
        by_text = dict(zip(dict.fromkeys(texts), found, strict=True))
        return ranking.with_cases([answered(question, [by_text[text] for text in texts])])

    def _arguments(self) -> tuple[str | None, list[str]]:
        """The prompt and the phrases. Where an option gives the prompt, the first argument is a phrase too."""
        if self.prompt is not None and self.has_other_prompt:
            return None, [self.prompt, *self.phrases]
        return self.prompt, list(self.phrases)

    def _questions(self, text: str | None, phrases: list[str], warn: Warn) -> list[Question]:
        suite = self.suite(warn)
        columns = [] if any(map(has_placeholder, phrases)) else [CHOICES]
        if self.expected is None:  # of several columns that could be the answer, each row's first is read
            columns += {next((name for name in ANSWERS if name in entry.cells), "") for entry in suite.entries}
        texts = (*phrases, self.expected) if isinstance(self.expected, str) else tuple(phrases)
        template = replace(suite.completed(self.template(text, warn)), job_columns=columns, job_texts=texts)
        (cases,), questions = cases_of(suite, [template], warn), []
        for entry, case in zip(suite.entries, cases, strict=True):
            with naming(entry.origin):
                questions.append(question_of(case, entry.placeholders(), phrases, self.expected))
        return questions

    def _run_cases(self, handle: Handle, questions: list[Question]) -> Run[Ranking]:
        cases, model = dict[int, Answered](), {}

        def work(predictor: Predictor, _: object) -> Iterator[Progress]:
            model.update(made_by(predictor))
            joined = [self._joined(predictor, each) for each in questions]  # a bad case is named before any work
            # A quantised model's figures depend on the shape of its passes, so the table's order must not set that.
            predictor.start_afresh()
            for places in chunks(sorted(range(len(joined)), key=joined.__getitem__), _CASES_AT_ONCE):
                yield Progress("Scoring", len(cases), len(questions))
                for at, phrases in zip(places, self._phrases(predictor, [joined[at] for at in places]), strict=True):
                    cases[at] = answered(questions[at], phrases)

        yield from run_batches([Batch(handle, questions)], work, keep=self.keep)
        return Ranking(**model).with_cases([cases[at] for at in range(len(questions))])

    def _joined(self, predictor: Predictor, question: Question) -> tuple[Ids, list[str]]:
        """The question's prompt, and its choices as they follow that. The harness puts a space before every choice."""
        with naming(question.case.origin):
            start = question.case.start(predictor.vocabulary)
            predictor.window(ids := tuple(start.text.ids))
        if self.verbatim:
            return ids, question.choices
        return spaced(predictor.vocabulary, ids, question.choices, always=self.cases is not None and not start.is_chat)

    def _phrases(self, predictor: Predictor, questions: list[tuple[Ids, list[str]]]) -> Iterator[list[RankedPhrase]]:
        for found in score_phrases(predictor, questions, special=self.special):
            yield [
                RankedPhrase(text=text, token_ids=ids, **scored(logprob), share=share)
                for text, ids, logprob, share in found
            ]


JOB = RankJob
