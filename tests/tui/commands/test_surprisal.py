import csv
import io
import json
import math
import re
import tracemalloc
from dataclasses import replace

import pytest
from pytest import approx

import tokenwalk
from tests.support.table_model import TableModel, vocabulary_of
from tokenwalk.engine.jobs.surprisal.job import Study, SurprisalJob
from tokenwalk.engine.jobs.surprisal.spans import LONGEST_SPLIT
from tokenwalk.models.model import Capabilities, Prediction

CLEAN = 'item,remark,sentence\n007,NA,"Well, the cat sat."\n008,null,"Zoë said ""no"".\nShe left."\n'
RECORDS = list(csv.DictReader(io.StringIO(CLEAN)))
SEMICOLONS = 'item;remark;sentence\n007;NA;Well, the cat sat.\n008;null;"Zoë said ""no"".\nShe left."\n'


@pytest.fixture
def rows(shell, tmp_path):
    def run(text, *flags, name="s.csv", status=0):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        result = shell("surprisal", tmp_path / name, "--json", *flags)
        assert result.status == status, result.err
        run.err = result.err
        run.document = json.loads(result.out)
        return run.document["rows"]

    return run


def column(rows, name):
    return [row.get(name) for row in rows]


def test_words_agree_with_transformers_and_with_minicons(real, rows):
    found = rows("The label on the jars is torn.", name="s.txt")[:4]
    assert column(found, "surprisal") == approx([4.729299, 13.99495, 5.679458, 1.632654], abs=1e-3)
    assert column(found, "corrected_surprisal") == approx([4.688513, 14.09875, 5.572364, 1.631257], abs=1e-3)
    assert "revision 607a30d783df): the start token <|endoftext|>" in rows.err
    found = rows("The sketch of those trucks hasn't", "--no-bos", name="s.txt")
    assert column(found, "logprob") == approx([None, -10.880, -2.511, -6.663, -8.962, -8.682], abs=1e-3)
    assert "no start token" in rows.err
    found = rows("before,text\nOnce upon a ,time\n", "--after-column", "before")
    assert column(found, "logprob") == approx([-0.008083], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("s.csv", SEMICOLONS),
        ("s.csv", "Design,,Material\n" + CLEAN),
        ("s.csv", "sep=;\n" + SEMICOLONS),
        ("s.csv", CLEAN.replace("\n", "\r\n").encode("cp1252")),
        ("s.csv", "Study 1, pilot,\n,,\n" + CLEAN.replace("\n008", "\n\n , ,\n008") + ",,\n"),
        ("s.csv", CLEAN.replace("\n008", "\nitem,remark,sentence\n008")),
        ("s.csv", CLEAN.replace("item,remark,", "item, remark, ").replace(",NA,", ", NA, ")),
        ("s.tsv", SEMICOLONS.replace(";", "\t").encode("utf-16")),
        ("s.jsonl", "\n\n".join(map(json.dumps, RECORDS))),
        ("s.txt", json.dumps(RECORDS, indent=2)),
    ],
    ids=lambda value: ascii(value)[:16],
)
@pytest.mark.parametrize("flags", [(), ("--column", "SENTENCE")])
def test_a_file_as_people_save_it_gives_the_clean_result(rows, name, data, flags):
    clean = rows(CLEAN)
    assert (column(clean, "item")[0], set(column(clean, "remark")), len(clean)) == ("007", {"NA", "null"}, 9)
    assert rows(data, *flags, name=name) == clean


def test_bare_quotation_marks_and_commas_stay_in_their_text(rows):
    assert column(rows('id\tword\n1\t"Go\n1\thome."\n', "--group", "id", name="s.tsv"), "word") == ['"Go', 'home."']
    texts = ['"Go," he said.', "Yes, sir."]
    assert column(rows("\n".join(["My study", "sentence", *texts]), "--by", "text"), "sentence") == texts


@pytest.mark.parametrize(
    ("data", "flags", "cause"),
    [
        ("a,b\nThe cat sat.,The dog sat.\n", (), 'name the texts with --column: "a", "b"'),
        ("the cat sat\nthe dog sat\n", (), "seems to have no header"),
        ("1,The cat sat.\n", ("--column", "text"), "has no header, so give a number from 1 to 2"),
        (CLEAN, ("--after-column", "item", "--after-column", "remark"), "one for each --column, not 2 for 0"),
        (CLEAN, ("--order-column", "item"), "needs --group"),
        (CLEAN, ("--no-bos", "--start-token", "a"), "not both"),
        (CLEAN, ("--start-token", "<s>"), "must be one token, such as <|endoftext|>, but '<s>' is 3 tokens of gpt2"),
        (CLEAN, ("--served", "a", "--model", "toy"), "--served applies to a model on a server"),
        (CLEAN, ("--column", "foil"), '"foil" is not in the table, whose columns are "item", "remark", "sentence"'),
        ("text,text\na,b\n", ("--column", "text"), 'two columns are named "text"'),
        ('id,text\n1,a\n2,"b\n3,c\n', (), 'line 3: a cell that starts with " must end with one'),
        ("PK\x03\x04", (), "save the sheet as CSV"),
        ("id,text\n", (), "no rows"),
        ('[{"text": "a"},\n{"text"]', (), "not JSON: Expecting ':' delimiter at line 2"),
        (json.dumps([{str(n): 1} for n in range(10_001)]), (), "limit of 10,000 columns"),
        (CLEAN, ("-o", "out.xlsx"), "promises a format"),
        (CLEAN, ("--stride", 65), "--stride must be from 1 to the model's context of 64"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_unusable_is_refused_with_its_cause(shell, tmp_path, data, flags, cause):
    (tmp_path / "s.csv").write_text(data)
    status, out, err = shell("surprisal", tmp_path / "s.csv", *flags)
    assert (status, out) == (2, "") and cause in err


@pytest.mark.parametrize("flags", [(), ("--no-bos",)])
def test_a_text_s_words_sum_to_its_total_under_any_vocabulary(shell, rows, flags):
    shell.models["distilgpt2"] = TableModel(vocabulary_of([*(bytes([n]) for n in range(256)), b" a b", b"$"]), name="b")
    data = json.dumps(["Zoë a b  c\td.", "so 猫がいる"])
    flags = (*flags, "--model", "gpt2", "--model", "distilgpt2")
    by_word = rows(data, *flags)
    assert "distilgpt2, item 1: one token holds several words" in rows.err
    assert column(by_word, "word") == ["Zoë", "a", "b", "c", "d.", "so", "猫がいる"] * 2
    assert [row["corrected_surprisal"] is None for row in by_word[1:5]] == [False, False, True, True]
    assert by_word[9]["logprob"] is None and all("one token holds" in row["note"] for row in by_word[8:10])
    assert (column(by_word[8:10], "tokens"), column(by_word[8:10], "corrected_surprisal")) == ([1, 0], [None, None])
    for text in rows(data, *flags, "--by", "text"):
        own = [row for row in by_word if (row["model"], row["text"]) == (text["model"], text["text"])]
        assert text["logprob"] == approx(sum(row["logprob"] or 0 for row in own))
        assert text["tokens"] == sum(column(own, "tokens"))


def test_tokens_have_the_figures_that_score_gives(shell, rows):
    tokens = shell.json("score", "Once upon a é", "--bos")["tokens"]
    found = rows("Once upon a é", "--by", "token", name="s.txt")
    assert [(row["token"], row["logprob"]) for row in found] == [(each["text"], each["logprob"]) for each in tokens]


def test_a_group_s_rows_are_one_text_wherever_they_stand(rows):
    filler = "".join(f"f{n},A,1,x\n" for n in range(300))
    data = f"item,list,zone,word\n1,A,1,the\n1,B,1,a\n{filler}1,A,2,cat was\n"
    flags = ("--group", "item", "--group", "list")
    found = rows(data, *flags)
    assert "line 3 is a text by itself" in rows.err
    ends = [*found[:2], *found[-2:]]
    assert [(row["word_input"], row["position"]) for row in ends] == [
        ("the", 1),
        ("a", 1),
        ("cat was", 2),
        ("cat was", 3),
    ]
    assert column([found[0], *found[-2:]], "logprob") == column(rows("the cat was", name="s.txt"), "logprob")
    assert column(rows(data, *flags, "--by", "text")[:2], "word_input") == ["the cat was", "a"]


def test_two_columns_are_compared_for_each_model(rows):
    data = "good,bad\n" + "a cat,a xqzj\n" * 300 + "a xqzj,a cat\nsame,same\nalone,\n"
    flags = ("--column", "good", "--column", "bad", "--model", "gpt2", "--model", "distilgpt2")
    found = rows(data, *flags, status=2)
    assert column(found[:4], "column") == ["good", "good", "bad", "bad"]
    assert rows.document["first_likelier"] == {"gpt2": 300, "distilgpt2": 300}
    assert 'distilgpt2: "good" is likelier than "bad" in 300 of 302 rows' in rows.err


def test_a_bad_row_keeps_its_place_and_the_rest_are_scored(rows):
    bad = ['{"text": " "}', '{"id": NaN}', '{"text": true}', "{", "7", '{"text": "\\ud800"}', "[" * 100_000]
    lines = ['{"text": " a "}', *bad, json.dumps({"text": "x" * (LONGEST_SPLIT + 1)}), '{"text": "a"}']
    first, *errors, last = rows("\n".join(lines), "--column", "text", name="s.jsonl", status=2)
    assert [(row["error"][:6], row["logprob"]) for row in errors] == [(f"line {n}", None) for n in range(2, 10)]
    assert (first["text"], first["logprob"], "error" in first) == (" a ", last["logprob"], False)
    assert "8 texts could not be scored; line 2" in rows.err
    assert "has 3 cells under 2 names" in rows("id,text\n1,Well, no.\n2,Yes.\n", status=2)[0]["error"]


def test_a_character_that_changes_the_figures_is_named_in_each_row(rows):
    found = rows("it's\nit’s\nhe’s\na\u00a0b\nZoe\u0308\n  so", "--by", "text", name="s.txt")
    named = [re.findall(r"U\+(\w+)", row.get("note", "")) for row in found]
    assert named == [[], ["2019"], ["2019"], ["00A0"], ["0308"], []] and "indent" in found[-1]["note"]
    assert 'line 2: "text" holds U+2019' in rows.err and "5 notes in all" in rows.err
    assert '"before" holds U+2019' in rows("before,text\nit’s,so\n", "--after-column", "before")[0]["note"]


def test_a_text_past_the_context_is_reported(rows):
    found = rows("x" * 63 + "\n" + "x" * 64, "--by", "text", "--stride", 8, name="s.txt")
    assert column(found, "note") == [None, "the text is longer than the context"]
    assert "gpt2, line 2: the text is longer than the model's context of 64" in rows.err and "moves by 8" in rows.err


def test_what_a_server_does_not_tell_is_empty(shell):
    model = shell.models["gpt2"]
    logits = model.logits((0,)) * 0 - math.inf
    logits[97] = -1
    model.can, model.predict = (
        Capabilities(top=1),
        lambda qs, _: [Prediction(logits, 0.6) for q in qs for _ in range(q.rows)],
    )
    status, out, err = shell("surprisal", "-", stdin=b"aa b")
    assert [row[5:] for row in csv.reader(out.splitlines()[1:])] == [
        ["2", "-2.0", repr(2 / math.log(2)), "", "", "1", "", ""],
        ["2", "", "", "", "", "", "", ""],
    ]
    assert status == 0 and "does not tell a token's logprob" in err


def test_an_impossible_word_is_not_an_unknown_one(shell, rows):
    *_, bread, shark = rows("Aurore likes eating bread shark", "--model", "toy", name="s.txt")
    assert (bread["logprob"], bread["corrected_surprisal"]) == approx((math.log(0.43), -math.log2(0.43 * 0.8)))
    assert (shark["logprob"], shark["surprisal"], shark["impossible"]) == (None, None, True)
    assert shell("surprisal", "-", "--model", "toy", stdin=b"Aurore shark").out.endswith(",-Inf,Inf,Inf,0.0,,,\n")


def test_formulas_are_kept_as_text_and_numbers_are_not_touched(shell):
    cells = ["=1+1", "@a", "-a", " +A1", "\tx", "-2", "+1,5", "-1e-3", "-", "a\rb"]
    data = json.dumps([{"=h": cell, "text": "a"} for cell in cells]).encode()

    def written(*flags):
        _, out, err = shell("surprisal", "-", "--column", "text", *flags, stdin=data)
        return [row[0] for row in csv.reader(io.StringIO(out, newline=""))], "6 cells" in err

    assert written() == (["'=h", *("'" + cell for cell in cells[:5]), *cells[5:]], True)
    assert written("--raw-cells") == (["=h", *cells], False)


def test_a_file_appears_whole_and_replaces_another_only_by_force(shell, tmp_path):
    path, data, model = tmp_path / "out" / "o.tsv", "é b\n".encode() * 300, shell.models["gpt2"]
    path.parent.mkdir()
    assert shell("surprisal", "-", "-o", path, stdin=data).status == 0
    before = path.read_bytes()
    assert before.startswith("\ufefftext\tmodel\t".encode()) and before.count(b"\n") == 601
    model.asked.clear()
    assert "--force" in shell.refusal("surprisal", "-", "-o", path, stdin=data) and not model.asked

    def predict_once(queries, stop, predict=model.predict):
        if model.asked:
            raise KeyboardInterrupt
        return predict(queries, stop)

    model.predict = predict_once
    assert shell("surprisal", "-", "-o", path, "--force", stdin=data).status == 130
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_the_method_gives_what_the_command_does(shell, rows, tmp_path):
    lines = rows(CLEAN)
    shell("surprisal", tmp_path / "s.csv", "-o", tmp_path / "o.jsonl")
    assert list(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())) == lines
    model = tokenwalk.load("gpt2")
    assert model.surprisal(RECORDS).to_dict() == model.surprisal(tmp_path / "s.csv").to_dict() == rows.document
    with pytest.warns(tokenwalk.TokenwalkWarning, match='item 2: "text" is empty'):
        found = model.surprisal(["a cat", ""], by="text", others=["distilgpt2"]).rows()
    assert column(found, "model") == ["gpt2"] * 2 + ["distilgpt2"] * 2 and found[0].keys() == found[1].keys()
    with pytest.raises(tokenwalk.InputError, match="by must be one of"):
        model.surprisal(["a"], by="line")


def test_rows_are_not_held(shell, tmp_path):
    def peak(count):
        (tmp_path / "s.csv").write_text("id,text\n" + "1,a\n" * count)
        study = Study(SurprisalJob(tmp_path / "s.csv", by="text"), tokenwalk.load("gpt2")._handle)
        tracemalloc.start()
        assert sum(1 for _ in study.rows()) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(800) * 1.5 > peak(2800)


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".json"])
def test_the_rows_of_one_long_cell_are_written_one_at_a_time(shell, monkeypatch, ending):
    sizes = []
    monkeypatch.setattr(SurprisalJob, "write", lambda job, path, pieces: sizes.extend(map(len, pieces)))
    assert shell("surprisal", "-", "-o", "out" + ending, stdin=b" the cat" * 150).status == 0
    assert max(sizes) < 2 * 1200 < sum(sizes) / 100


def test_entropy_and_rank_are_those_before_a_word_s_first_token(shell, rows):
    found = rows("Aurore likes eating pizza", "--model", "toy", name="s.txt")[-1]
    entropy = -sum(share * math.log2(share) for share in (0.43, 0.35, 0.16, 0.04, 0.015, 0.005))
    assert (found["entropy"], found["rank"]) == (approx(entropy), 3)
    word, token = (rows("a xyz", "--by", by, name="s.txt")[1] for by in ("word", "token"))
    assert (word["tokens"], word["entropy"], word["rank"]) == (4, token["entropy"], token["rank"])


def test_a_row_s_figures_are_the_sums_of_its_words(rows):
    data = 'item,region\n1,the cat\n1,\n1,was there\n1,","\n1,and\n'
    flags = ("--group", "item", "--column", "region")
    by_word, by_row, (whole,) = (rows(data, *flags, "--by", by) for by in ("word", "row", "text"))
    assert column(by_word, "word") == ["the", "cat", None, "was", "there", ",", "and"]
    assert (column(by_row, "position"), by_row[1]["logprob"]) == ([1, 2, 3, 4, 5], None)
    plain = rows("the cat was there, and", name="s.txt")
    for name in ("logprob", "corrected_surprisal"):
        assert by_row[2][name] == approx(by_word[3][name] + by_word[4][name])
        assert by_word[4][name] + by_word[5][name] == approx(plain[3][name])
        assert sum(row[name] or 0 for row in by_row) == approx(whole[name]) == sum(column(plain, name))


def test_words_before_a_hole_are_scored_and_those_after_it_are_not(rows):
    data = json.dumps([{"item": 1, "word": word} for word in ("in", 1984, ["a"], "cat")] + [{"item": 2, "word": "a"}])
    found = rows(data, "--group", "item", "--column", "word", status=2)
    assert column(found, "logprob") == [
        *column(rows("in 1984", name="s.txt"), "logprob"),
        None,
        None,
        rows("a", name="s.txt")[0]["logprob"],
    ]
    assert "item 4 follows item 3" in found[3]["error"]
    assert rows(data, "--group", "item", "--column", "word", "--by", "text", status=2)[0]["logprob"] is None


def test_code_keeps_its_line_ends_and_indents(real, rows):
    data = json.dumps([{"head": "def double(n):\n", "text": "    return n * 2"}])
    (found,) = rows(data, "--after-column", "head", "--by", "text")
    assert (found["logprob"], found["corrected_surprisal"]) == (approx(-30.69, abs=0.01), None)


def test_each_column_may_have_its_own_context(rows):
    data = "a,b,x,y\nthe cat,the dog,was,and\n"

    def logprobs(*pairs):
        flags = [flag for text, after in pairs for flag in ("--column", text, "--after-column", after)]
        return {row["column"]: row["logprob"] for row in rows(data, *flags)}

    assert logprobs("xa", "yb") == logprobs("xa") | logprobs("yb") != logprobs("xa", "ya")
    assert logprobs("xa", "xb") == {"x after a": logprobs("xa")["x"], "x after b": logprobs("xb")["x"]}


def test_the_corrected_figure_has_its_own_winner(rows, shell, tmp_path):
    (tmp_path / "t.toml").write_text('[a]\nb = 6\nc = 4\n[b]\n"." = 9\nd = 1\n[c]\nd = 1\n')
    flags = ("--column", "one", "--column", "two", "--by", "text", "--model", tmp_path / "t.toml")
    found = rows("before,one,two\na,b,c\n", "--after-column", "before", *flags)
    assert column(found, "corrected_surprisal") == approx([-math.log2(0.06), -math.log2(0.4)])
    counts = [list(rows.document[key].values()) for key in ("first_likelier", "corrected_first_likelier")]
    assert counts == [[1], [0]] and "(100.0%), and by the corrected figure in 0 of 1 row (0.0%)" in rows.err


def test_a_text_starts_after_the_token_that_separates_documents(shell, rows):
    plain = shell.models["gpt2"].vocabulary
    specials = {"<|im_end|>": 0, "<|endoftext|>": plain.end}
    model = shell.models["gpt2"] = TableModel(replace(plain, end=0, specials=specials))
    rows("a", name="s.txt")
    rows("a", "--start-token", "\n", name="s.txt")
    assert [queries[0].ids[0] for queries in model.asked] == [plain.end, 10]
    assert rows.document["models"][0]["start_token"] == "\n"


def test_models_of_one_name_are_told_apart(shell):
    result = tokenwalk.load("gpt2").surprisal(["a"], others=[tokenwalk.load("gpt2", precision="int8")])
    assert column(result.rows(), "model") == ["gpt2 (fp32)", "gpt2 (int8)"] == [each.model for each in result.models]


def test_an_encoding_may_be_named(rows):
    data = "text\nGrüße\n".encode("mac_roman")
    assert column(rows(data, "--encoding", "mac_roman"), "word") == ["Grüße"] and "UTF-8" not in rows.err
