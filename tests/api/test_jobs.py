"""A job is defined once, and type checkers understand it."""

import inspect
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import tokenwalk
from tests.tui.driving import explore, toy
from tokenwalk.engine import jobs
from tokenwalk.engine.options.sampler import SamplerOptions
from tokenwalk.engine.sampling.stages import STAGES

LIKELIEST = '''
from dataclasses import KW_ONLY, dataclass

from tokenwalk.engine.runner.job import Job, Progress
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.options.prompt import PromptOptions, text_argument
from tokenwalk.engine.results.report import Line, Table
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.limits import Range


@dataclass(frozen=True, kw_only=True)
class Likeliest(Result):
    ids: tuple[int, ...]

    def report(self):
        yield Table(["id"], [Line([f"id {id}"], tokens=(id,)) for id in self.ids])


@dataclass(frozen=True)
class LikeliestJob(Job[Likeliest], PromptOptions):
    """Name the likeliest ids."""

    title = "likeliest"

    text: str | None = text_argument()
    _: KW_ONLY
    count: int = option(1, "how many to name", Range(1, 5, whole=True), label="names")

    def prepare(self, handle):
        return self.case_of(self.text, handle.warn)

    def run_on(self, handle, case):
        with handle.running() as predictor:
            yield Progress("Reading")
            return Likeliest(ids=tuple(predictor.after(case.start(predictor.vocabulary).text.ids).top(self.count)))


JOB = LikeliestJob
'''


@pytest.fixture
def new_job(tmp_path, monkeypatch):
    (tmp_path / "likeliest.py").write_text(LIKELIEST)
    monkeypatch.setattr(jobs, "__path__", [*jobs.__path__, str(tmp_path)])
    yield
    sys.modules.pop(f"{jobs.__name__}.likeliest", None)


def test_one_file_makes_a_command_with_help_a_table_and_json(new_job, shell, capsys):
    asked = ("likeliest", "Aurore likes eating", "--model", "toy", "--count")
    assert shell.json(*asked, 2) == {"ids": [4, 5]} and shell(*asked, 2).out == "id\nid 4\nid 5\n"
    assert "--count must be a whole number from 1 to 5" in shell.refusal(*asked, 6)
    for arguments, text in (
        (["--help"], "name the likeliest ids"),
        (["likeliest", "-h"], "how many to name (default 1)"),
    ):
        with pytest.raises(SystemExit):
            shell(*arguments)
        assert text in capsys.readouterr().out


async def test_and_a_form_and_a_table_in_the_app(new_job):
    async with explore(toy(), text="Aurore likes eating") as user:
        await user.keys("w", "tab", "tab", "tab")
        assert "[likeliest]" in user.screen and "how many to name" in user.row("names")
        await user.keys("down", "2", "enter")
        assert "id 5" in user.screen
        await user.keys("down", "enter")
        assert user.text.endswith("eating cheese")


def test_every_setting_of_a_stage_is_a_typed_keyword_that_help_shows():
    settings = {each.name.replace("-", "_") for stage in STAGES.values() for each in stage.parameters}
    assert settings <= {each.name for each in fields(SamplerOptions)}
    assert settings <= set(inspect.signature(tokenwalk.Model.odds).parameters)


@pytest.mark.slow
def test_a_type_checker_rejects_a_misspelt_or_mistyped_keyword(tmp_path):
    calls = [
        'next("a", temperature=1).candidates[0].text.upper()',
        'next("a", temprature=1)',
        'next("a", temperature="hot")',
    ]
    (tmp_path / "use.py").write_text("import tokenwalk\n" + "".join(f"tokenwalk.load().{call}\n" for call in calls))
    command = [sys.executable, "-m", "mypy", str(tmp_path / "use.py")]
    found = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2]).stdout
    errors = [line.partition("use.py:")[2] for line in found.splitlines() if ": error:" in line]
    assert len(errors) == 2 and errors[0].startswith('3: error: Unexpected keyword argument "temprature"')
    assert errors[1].startswith('4: error: Argument "temperature"') and '"str"' in errors[1]
