import json
import math
import re
from pathlib import Path

import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseCompletedEvent, ResponseTextDeltaEvent
from pytest import approx

import tokenwalk
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.storage.formats import responses
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.recording import NOT_RECORDED, conversation
from tokenwalk.models.text.chat import Chat

FIXTURES = Path(__file__).parents[1] / "fixtures"
LIVE = json.loads((FIXTURES / "responses.json").read_bytes())  # from Ollama 0.24 and llama-server build 9222
VLLM = {
    case["case"]: json.dumps(case["reply"])
    for case in map(json.loads, (FIXTURES / "vllm-replies.jsonl").read_text().splitlines())
}


def read(text, **given):
    return responses.read(text, pytest.fail, **given)


def warned(text, **given):
    said = []
    return responses.read(text, said.append, **given), " ".join(said)


def drawn(tree):
    nodes = (node for node in tree.root.subtree() if node.origin == "drawn")
    return [(tree.pieces[node.token], node.logprob and round(node.logprob, 2), node.rank) for node in nodes]


def after(tree, node):
    return Predictor(load_model(Choice.of(tree.model, None))).after(node.ids())


def entry(token, logprob, *others):
    piece = token if isinstance(token, bytes) else token.encode()
    own = {"token": piece.decode(errors="backslashreplace"), "logprob": logprob, "bytes": list(piece)}
    return own | {"top_logprobs": [entry(*other) for other in others]}


ENTRIES = [
    entry("Yes", -0.5, ("Yes", -0.5), ("No", -1.5)),
    entry(b" \xe2\x80", -4.0, (",", -0.25), (".", -2.0)),
    entry(b"\x94", -9999.0, (b"\x99", -0.01)) | {"top_logprobs": [entry(b"\x99", -0.01), entry("x", -9999.0)]},
    entry("so", -1.0, ("so", -1.0)) | {"bytes": None},
]
TEXTS = ["Yes", "", " —", "so"]
DRAWN = [(b"Yes", -0.5, 1), (b" \xe2\x80", -4.0, None), (b"\x94", None, None), (b"so", -1.0, 1)]
HEAD = {"id": "1", "created": 1, "model": "gpt-4o"}


def chat(*choices):
    listed = [
        {
            "index": index,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": text},
            "logprobs": entries and {"content": entries},
        }
        for index, (text, entries) in enumerate(choices)
    ]
    return ChatCompletion(**HEAD, object="chat.completion", choices=listed).to_json()


def events(chunks):
    return "".join(f"event: x\ndata: {chunk.to_json(indent=None)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def chat_chunks():
    choices = [{"delta": {"content": t}, "logprobs": {"content": [e]}} for t, e in zip(TEXTS, ENTRIES, strict=True)]
    choices = [[{"index": 0} | each] for each in [*choices, {"delta": {}, "finish_reason": "stop"}]] + [[]]
    return [ChatCompletionChunk(**HEAD, object="chat.completion.chunk", choices=each) for each in choices]


def output(entries):
    part = {"type": "output_text", "text": "Yes —so", "annotations": [], "logprobs": entries}
    items = [
        {"id": "r", "type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm"}]},
        {"id": "m", "type": "message", "role": "assistant", "status": "completed", "content": [part]},
    ]
    rest = {"parallel_tool_calls": False, "tool_choice": "none", "tools": [], "status": "completed"}
    return Response(id="1", created_at=1, model="gpt-4o", object="response", output=items, **rest)


def output_events():
    where = {"content_index": 0, "item_id": "m", "output_index": 1, "sequence_number": 0}
    deltas = [
        ResponseTextDeltaEvent(type="response.output_text.delta", delta=text, logprobs=[each], **where)
        for text, each in zip(TEXTS, ENTRIES, strict=True)
    ]
    whole = output([each | {"bytes": each["bytes"] or list(b"so")} for each in ENTRIES])
    return [*deltas, ResponseCompletedEvent(type="response.completed", sequence_number=4, response=whole)]


OPENAI = {
    "chat": chat(("Yes —so", ENTRIES)),
    "chat stream": events(chat_chunks()),
    "chunks as lines": "\r\n".join(chunk.to_json(indent=None) for chunk in chat_chunks()),
    "chunks through jq": "\n".join(chunk.to_json() for chunk in chat_chunks()),
    "chunks in a list": json.dumps([chunk.model_dump() for chunk in chat_chunks()]),
    "responses": output_events()[-1].response.to_json(),
    "responses stream": "HTTP/2 200\r\n\r\n" + events(output_events()).replace("\n", "\r\n"),
    "old line ends": events(chat_chunks()).replace("\n", "\r"),
}


@pytest.mark.parametrize("form", OPENAI)
def test_openais_forms_give_one_tree(form):
    tree = read(OPENAI[form])
    assert (drawn(tree), tree.model.name, tree.model.precision) == (DRAWN, "gpt-4o", "recorded")


def test_the_recording_knows_its_candidates_and_nothing_off_its_path():
    tree = read(OPENAI["chat"], prompt="Is it so?")
    assert tree.spell(tree.cursor.path()) == b"Is it so?"
    first, second = after(tree, tree.cursor), after(tree, tree.cursor.next)
    yes, no = first.top(5)
    assert (first.figures(no), first.unseen) == ((-1.5, 2, None), approx(1 - math.exp(-0.5) - math.exp(-1.5)))
    assert [second.rank(token) for token in second.top(5)] == [1, 2, None]
    for node in (tree.add(tree.cursor, no, "picked"), tree.line.tip, tree.cursor.parent):
        assert (after(tree, node).seen, after(tree, node).caveat) == (0, NOT_RECORDED)
    assert yes == tree.cursor.children[0].token


def test_choices_become_branches():
    other = [ENTRIES[0], entry("!", -3.0, (",", -0.25), (".", -2.0))]
    tree = read(chat(("Yes —so", ENTRIES), ("Yes!", other)))
    assert drawn(tree) == [*DRAWN, (b"!", -3.0, None)] and len(tree.cursor.next.children) == 2
    assert [piece for piece, _, _ in drawn(read(LIVE["llama two"]))] == [b" time", b" there", b" visit", b" to"]


def test_completions_spell_out_bytes():
    logprobs = {
        "tokens": ["bytes: \\xe2\\x80", "bytes:\\x94"],
        "token_logprobs": [-3.0, -0.1],
        "top_logprobs": [{" a": -1.0, "bytes: \\xe2\\x80": -3.0}, {"bytes:\\x94": -0.1}],
    }
    choice = {"index": 0, "text": " —", "finish_reason": "length", "logprobs": logprobs}
    tree = read(Completion(**HEAD, object="text_completion", choices=[choice]).to_json())
    assert drawn(tree) == [(b" \xe2\x80", -3.0, None), (b"\x94", -0.1, 1)]


def test_an_echoed_prompt_is_the_trees_prompt():
    tree = read(VLLM["as users save it"])
    assert (tree.spell(tree.cursor.path()), tree.cursor.logprob) == (b"The lighthouse keeper", approx(-5.88545))
    assert [tree.pieces[child.token] for child in tree.cursor.children] == [b" int", b" accommod"]
    assert drawn(tree)[:3] == [(b" int", -10.62, None), (b"ently", -0.8, 1), (b" scanned", -4.0, None)]
    assert "holds its own prompt" in warned(VLLM["as users save it"], prompt="x")[1]


@pytest.mark.parametrize("echo", [False, True])
def test_our_own_completion_comes_back(echo):
    toy = tokenwalk.load("toy")
    prompt = toy.next("").candidates[0].text
    result = toy.complete(prompt, n=3, logprobs=2, echo=echo, seed=1, max_tokens=50)
    tree = read(json.dumps(result.to_dict()), prompt=None if echo else prompt)
    tips = [node for node in tree.root.subtree() if not node.children]
    sums = {round(sum(node.logprob for node in tip.path() if node.origin == "drawn"), 6) for tip in tips}
    assert sums == {round(choice.logprob, 6) for choice in result.choices}
    assert all(tip.token in tree.ends for tip in tips)


@pytest.mark.parametrize("form", ["ollama", "ollama stream"])
def test_ollamas_split_characters_get_their_bytes_from_the_text(form):
    tree = read(LIVE[form])
    assert [(piece, rank) for piece, _, rank in drawn(tree)[:3]] == [(b" \xe6", 1), (b"\x97", 1), (b"\xa5", 1)]
    assert tree.spell(tree.line.nodes).decode() == " 日本\n6."
    assert after(tree, tree.cursor.next).seen == 2  # they look alike, and stay two


@pytest.mark.parametrize("form", ["ollama chat", "ollama openai stream"])
def test_ollamas_chats_are_read(form):
    assert drawn(read(LIVE[form])) == [(b"I", -1.92, 1), (b"'m", -0.41, 1)]


@pytest.mark.parametrize("form", ["llama", "llama stream", "llama openai"])
def test_llama_servers_split_character_has_only_its_last_tokens_figures(form):
    assert drawn(read(LIVE[form])) == [(b"\xe2\x80", None, None), (b"\x99", 0, 1), (b"a", approx(-0.075, abs=0.006), 1)]


def test_llama_server_gives_its_prompt_and_its_end():
    tree = read(LIVE["llama end"])
    assert tree.spell(tree.cursor.path()) == b"Thanks for reading!\n\nAdvertisements"
    assert tree.cursor.next.token in tree.ends


@pytest.mark.parametrize(
    "stream", [OPENAI["chat stream"], OPENAI["responses stream"], LIVE["ollama stream"]], ids=range(3)
)
def test_a_stream_cut_anywhere_keeps_what_came(stream):
    first, second, *_ = (match.end() for match in re.finditer(r"}\r?\n", stream))
    for cut in range(first, second - 3, 37):
        tree, said = warned(stream[:cut])
        assert "cut short" in said and drawn(tree) == drawn(warned(stream[:first])[0]) != []


@pytest.mark.parametrize(
    ("request_", "form", "asked"),
    [
        ({"prompt": "Hi"}, "llama openai", "Hi"),
        ({"prompt": "Hi", "raw": True}, "ollama", "Hi"),
        ({"prompt": "Hi", "system": "Be"}, "ollama", Chat.of(("system", "Be"), ("user", "Hi"))),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "ollama chat", Chat.of(("user", "Hi"))),
        ({"input": "Hi", "instructions": "Be"}, "llama openai", Chat.of(("system", "Be"), ("user", "Hi"))),
    ],
)
def test_a_request_gives_the_prompt(request_, form, asked):
    tree = read(LIVE[form], request=json.dumps(request_))
    assert (conversation(tree.model) or tree.spell(tree.cursor.path()).decode()) == asked


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (chat(("Yes", None)), '"logprobs": true and "top_logprobs"'),
        (output(None).to_json(), "message.output_text.logprobs"),
        ('{"choices": [{"text": "a", "logprobs": null}]}', '"logprobs": 5'),
        (LIVE["ollama without"], '"logprobs": true'),
        (LIVE["llama without"], '"n_probs"'),
        (LIVE["llama after sampler"], '"post_sampling_probs": false'),
        (VLLM["next token"], '"return_tokens_as_token_ids": false'),
        (
            VLLM["a batch"].replace("token_id:262", " the").replace("token_id:257", " a").replace("token_id:", ""),
            "different prompts",
        ),
        (VLLM["past the cap"], "answered with an error: 'Requested sample"),
        (OPENAI["chat"] * 2, "more than one response"),
        (chat(("a", [entry("a", 3.0)])), "choices[0].logprobs.content[0].logprob"),
        (LIVE["ollama stream"].replace("\n", "\n{oops\n", 1), "line 2 is not JSON"),
    ],
    ids=range(12),
)
def test_what_cannot_be_imported_is_explained(text, told):
    with pytest.raises(InputError, match=re.escape(told)):
        read(text)


def test_text_without_logprobs_is_kept_and_has_no_figures():
    assert drawn(read(chat(("Yes, sir", ENTRIES[:1])))) == [DRAWN[0], (b", sir", None, None)]
    tree, said = warned(chat(("Yes", ENTRIES[:1]), ("Nay", None)))
    assert drawn(tree) == [DRAWN[0], (b"Nay", None, None)] and "1 of its 2 choices" in said
    assert "no alternatives" in warned(chat(("a", [entry("a", -1.0)])))[1]


@pytest.mark.parametrize("text", ['{"text": "data: a"}', '{"root": {"choices": []}}', '[{"text": "\\"done\\":"}]', "{"])
def test_other_files_are_not_taken_for_responses(text):
    assert read(text) is None


@pytest.mark.parametrize("source", ["[", '{"pieces": [""], "places": [[-1, 0, [[7, -1, 1]]]]}'])
def test_a_damaged_recording_is_refused(source):
    with pytest.raises(InputError, match="recording is damaged"):
        load_model(Choice("any", "recorded", source=source))


def test_tokens_that_spell_another_text_do_not_replace_the_reply():
    tree, said = warned(chat(("Yes, sir", [ENTRIES[0], ENTRIES[3]])))
    assert drawn(tree) == [DRAWN[0], (b", sir", None, None)] and "no figures from token 2 on" in said


def numbered(id, token, logprob, *others):
    return entry(token, logprob) | {"id": id, "top_logprobs": [numbered(*other) for other in others]}


def llama(text, *entries):
    return json.dumps({"content": text, "completion_probabilities": entries})


def test_a_drafted_token_has_no_figures():
    fox, sure = (1, " fox", -0.5), (3, " over", 0.0)
    tree = read(llama(" fox jumps over", numbered(*fox, fox), numbered(2, " jumps", 0.0), numbered(*sure, sure)))
    assert drawn(tree) == [(b" fox", -0.5, 1), (b" jumps", None, None), (b" over", 0, 1)]
    assert drawn(warned(chat(("a", [entry("a", 0.0)])))[0]) == [(b"a", 0, None)]


COMMA, FIVE, OTHER = (28, ",", -0.4), (2531, " five", -0.8), (9, "!", -0.1)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (COMMA, FIVE, [(b",", -0.4, 1), (b" five", -0.8, 1)]),
        (COMMA, OTHER, [(b",", -0.4, 1), (b" five", -0.8, None)]),
        (OTHER, FIVE, [(b",", -0.4, None), (b" five", -0.8, 1)]),
        (OTHER, OTHER, [(b", five", None, None)]),
    ],
)
def test_text_held_back_for_a_stop_string_returns_to_its_token(first, second, expected):
    held, sent = numbered(28, "", -0.4, first), numbered(2531, ", five", -0.8, second)
    assert drawn(read(llama(", five", held, sent))) == expected
    assert drawn(read(llama(", five,", held, sent, held)))[-1][:2] == (b",", -0.4)


def test_a_token_that_a_stop_string_cut_is_whole():
    assert drawn(read(llama(" fi", numbered(2531, " fi", -0.8, FIVE)))) == [(b" five", -0.8, 1)]


@pytest.mark.parametrize("count", [1, 5])
def test_vllms_drawn_token_has_no_rank_from_leading_its_list(count):
    likelier = [(name, -2.0) for name in "abcd"][: count - 1]
    rare, sure = entry("z", -7.0, ("z", -7.0), *likelier), entry("!", -0.1, ("!", -0.1), *[("?", -9.0)] * (count - 1))
    assert drawn(read(chat(("z!", [rare, sure])))) == [(b"z", -7.0, None), (b"!", -0.1, 1)]


def test_the_last_of_a_sorted_list_keeps_its_rank():
    assert drawn(read(chat(("z", [entry("z", -7.0, ("a", -2.0), ("z", -7.0))])))) == [(b"z", -7.0, 2)]


@pytest.mark.parametrize(
    ("text", "names", "pieces"),
    [
        ("Grüne Tür", ["Gr", "Ã¼ne", "ĠTÃ¼r"], ["Gr", "üne", " Tür"]),
        ("ü", ["Ã¼"], ["ü"]),
        ("Grüne Tür\n", ["▁Grüne", "▁Tür", "<0x0A>"], [" Grüne", " Tür", "\n"]),
        ("Ġurdien", ["Ġ", "urdien"], ["Ġ", "urdien"]),
        ("Ã¼", ["Ã¼"], ["Ã¼"]),
    ],
)
def test_a_vocabularys_own_names_become_text(text, names, pieces):
    tree = read(chat((text, [entry(name, -0.1, (name, -0.1)) for name in names])))
    assert drawn(tree) == [(piece.encode(), -0.1, 1) for piece in pieces]


def candidates(tree):
    step = after(tree, tree.cursor)
    pieces = load_model(Choice.of(tree.model, None)).vocabulary.pieces
    return [(pieces[token], *step.figures(token)[:2]) for token in step.top(9)]


def test_raw_names_among_the_alternatives_become_text_too():
    tree = read(chat(("Blue", [entry("Blue", -0.2, ("Blue", -0.2), ("ĠRed", -2.0))])))
    assert candidates(tree) == [(b"Blue", -0.2, 1), (b" Red", -2.0, 2)]


def ollama(text, *entries):
    return json.dumps({"response": text, "done": True, "logprobs": entries})


def test_ollamas_cut_names_get_no_figures():
    listed = [("a", -0.9), ("", -1.4), (" ", -2.5), (" ", -3.1), ("b", -3.9)]
    assert candidates(read(ollama("a", entry("a", -0.9, *listed)))) == [(b"a", -0.9, 1), (b"b", -3.9, 5)]
    assert drawn(read(ollama(" ", entry(" ", -3.1, *listed)))) == [(b" ", -3.1, 4)]


def test_ollamas_joined_tokens_do_not_take_the_last_ones_figure():
    entries = entry("日", -0.1, ("\ufffd", -0.1)), entry(", five", -0.8, (" five", -0.8))
    expected = [("日".encode(), None, None), (b",", None, None), (b" five", -0.8, 1)]
    assert drawn(read(ollama("日, five", *entries))) == expected


BLUE = [entry("Blue", -0.2, ("Blue", -0.2), ("Red", -1.9)), entry(".", -0.1, (".", -0.1))]
MESSAGE = {"type": "ai", "content": "Blue.", "response_metadata": {"logprobs": {"content": BLUE}}}


def gemini(result, chosen, top, logprob, finish):
    def tokens(entries):
        return [{"token": each["token"], logprob: each["logprob"]} for each in entries]

    logprobs = {chosen: tokens(BLUE), top: [{"candidates": tokens(each["top_logprobs"])} for each in BLUE]}
    parts = [{"text": "Hm", "thought": True}, {"text": "Blue."}]
    return {"candidates": [{"content": {"parts": parts}, finish: "STOP", result: logprobs}]}


GEMINI = gemini("logprobsResult", "chosenCandidates", "topCandidates", "logProbability", "finishReason")
WRAPPED = {
    "batch": {"custom_id": "q", "response": {"body": json.loads(chat(("Blue.", BLUE)))}, "error": None},
    "gemini": GEMINI,
    "gemini's sdk": gemini(
        "logprobs_result", "chosen_candidates", "top_candidates", "log_probability", "finish_reason"
    ),
    "gemini's batch": {"key": "q", "response": GEMINI},
    "langchain": MESSAGE,
    "langchain's dumps": {"lc": 1, "type": "constructor", "kwargs": MESSAGE},
    "langchain's history": [
        {"type": "human", "data": {"type": "human", "content": "Colour?", "response_metadata": {}}},
        {"type": "ai", "data": MESSAGE},
    ],
    "langchain's blocks": {"content": [{"type": "text", "text": "Blue.", "logprobs": BLUE}], "response_metadata": {}},
}


@pytest.mark.parametrize("form", WRAPPED)
def test_batches_gemini_and_langchain_are_read(form):
    tree = read(json.dumps(WRAPPED[form]))
    assert drawn(tree) == [(b"Blue", -0.2, 1), (b".", -0.1, 1)]
    assert candidates(tree) == [(b"Blue", -0.2, 1), (b"Red", -1.9, 2)]


def test_a_batchs_failure_is_quoted():
    with pytest.raises(InputError, match="answered with an error: 'Too long'"):
        read(json.dumps({"response": {"status_code": 400, "body": {"error": {"message": "Too long"}}}, "error": None}))


@pytest.mark.parametrize("word", ["Blue", "Red", "gpt-4o", "finish_reason"])
def test_half_a_surrogate_pair_is_refused_wherever_it_is(word):
    with pytest.raises(InputError, match=r"it has \\ud800, half of a surrogate pair"):
        read(chat(("Blue.", BLUE)).replace(word, "\\ud800"))
    assert drawn(read(ollama("🙂", entry("🙂", -1.0, ("🙂", -1.0))))) == [("🙂".encode(), -1.0, 1)]


@pytest.mark.parametrize(
    "asked", [{"messages": [{"role": "user", "content": "Hi"}]}, {"prompt": "Hi"}, {"input": "Hi"}], ids=range(3)
)
@pytest.mark.parametrize("batch", [False, True])
def test_a_requests_settings_become_the_trees(asked, batch):
    body = asked | {"temperature": 0.3, "top_p": 0.9, "seed": 5, "stop": "\n", "max_tokens": 40}
    tree = read(OPENAI["chat"], request=json.dumps({"custom_id": "q", "body": body} if batch else body))
    assert tree.sampler.saved() == {"temperature": 0.3, "top-p": 0.9, "seed": 5}
    assert (tree.stops, tree.max_tokens) == (("\n",), 40)


def test_ollamas_options_become_the_trees():
    tree = read(LIVE["ollama"], request=json.dumps({"prompt": "Hi", "options": {"top_k": 3, "num_predict": 9}}))
    assert (tree.sampler.value("top-k"), tree.sampler.preset, tree.max_tokens) == (3, "llama.cpp", 9)


def test_a_bias_is_never_applied_to_the_recordings_own_ids():
    tree, said = warned(OPENAI["chat"], request='{"prompt": "Hi", "logit_bias": {"1": -100}}')
    assert tree.sampler.biases == () and "logit_bias is left out" in said


@pytest.mark.parametrize("setting", [{"top_p": 3}, {"max_tokens": 1.5}, {"mirostat": 2}])
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(setting):
    with pytest.raises(InputError, match=f"request: {next(iter(setting))}"):
        read(OPENAI["chat"], request=json.dumps({"prompt": "Hi"} | setting))
