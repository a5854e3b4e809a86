"""Vocabularies from the files of tiny models."""

import json

import pytest

from tests.support.tiny_models import (
    add_token,
    byte_level,
    edit_json,
    legacy_sentencepiece,
    old_files,
    sentencepiece,
    tiny_llama,
)
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.load import Choice, load_vocabulary
from tokenwalk.models.text.chat import Chat

pytestmark = pytest.mark.usefixtures("cache")
both_sentencepieces = pytest.mark.parametrize("tokenizer", [sentencepiece, legacy_sentencepiece])


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "tiny"


def read(folder, tokenizer=None):
    if tokenizer:
        tiny_llama(folder, tokenizer=tokenizer)
    return load_vocabulary(Choice(str(folder)))


def pieces(vocabulary, ids):
    return [vocabulary.pieces[token] for token in ids]


@pytest.mark.parametrize("tokenizer", [byte_level, old_files])
def test_a_byte_level_tokenizer_reads_the_same_from_new_and_old_files(folder, tokenizer):
    vocabulary = read(folder, tokenizer)
    assert vocabulary.encode_opening("a the cat\n\n") == (64, 258, 261, 262)
    assert vocabulary.encode("a<|endoftext|>", special=True) == (64, 263)
    assert (vocabulary.end, vocabulary.start, vocabulary.beginning) == (263, 263, None)
    assert sorted(vocabulary.pieces[:256]) == [bytes([byte]) for byte in range(256)]


def test_rows_beyond_the_tokenizer_get_names_of_their_own(folder):
    vocabulary = read(folder, byte_level)
    assert len(set(vocabulary.pieces)) == len(vocabulary) == 300


def test_merges_saved_on_windows_read_the_same(folder):
    tiny_llama(folder, tokenizer=old_files)
    (folder / "merges.txt").write_text((folder / "merges.txt").read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert read(folder).encode(" the cat") == (258, 261)


def test_old_files_keep_the_tokens_that_were_added_to_them(folder):
    tiny_llama(folder, tokenizer=old_files)
    (folder / "added_tokens.json").write_text('{"<|pad|>": 264, "zebra": 265}')
    added = {"266": {"content": "<|turn|>", "special": True}}
    settings = {"pad_token": "<|pad|>", "eos_token": "<|turn|>", "added_tokens_decoder": added}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    vocabulary = read(folder)
    assert vocabulary.encode("<|pad|>zebra the<|turn|>", special=True) == (264, 265, 258, 266)
    assert (vocabulary.specials, vocabulary.end) == ({"<|endoftext|>": 263, "<|pad|>": 264, "<|turn|>": 266}, 266)


def test_old_files_can_ask_for_an_opening_space_and_a_beginning_token(folder):
    tiny_llama(folder, tokenizer=old_files)
    settings = {"add_prefix_space": True, "add_bos_token": True, "bos_token": "<|endoftext|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    vocabulary = read(folder)
    assert vocabulary.encode_opening("the cat") == (263, 258, 261)
    assert vocabulary.spell(vocabulary.encode("the cat")) == b"the cat"


def test_merges_out_of_id_order_are_applied_in_their_own_order(folder):
    tiny_llama(folder, tokenizer=byte_level)
    model = json.loads((folder / "tokenizer.json").read_text())["model"]
    model["vocab"]["th"] = 264
    edit_json(folder / "tokenizer.json", model=model | {"merges": ["t h", *model["merges"]]})
    vocabulary = read(folder)
    assert pieces(vocabulary, vocabulary.encode("the")) == [b"th", b"e"]


@both_sentencepieces
def test_sentencepiece_opens_a_text_with_its_token_and_a_space_but_not_a_continuation(folder, tokenizer):
    vocabulary = read(folder, tokenizer)
    assert pieces(vocabulary, vocabulary.encode_opening("the cat")) == [b"<s>", b" the", b" cat"]
    assert pieces(vocabulary, vocabulary.encode("the cat")) == [b"t", b"he", b" cat"]
    assert vocabulary.encode_opening("") == (vocabulary.start,) == (1,)
    assert vocabulary.encode_opening("<s>a", special=True).count(1) == 1
    assert vocabulary.ends == {2}


@both_sentencepieces
@pytest.mark.parametrize("text", ["é🙂\n", "  two  spaces ", "a</s>b<s>", "<0x41>", "\0"])
def test_byte_fallback_spells_any_text(folder, tokenizer, text):
    vocabulary = read(folder, tokenizer)
    ids = vocabulary.encode(text)
    assert vocabulary.spell(ids) == text.encode()
    assert min(ids) > 2


def test_every_end_token_of_the_configs_ends_a_text(folder):
    tiny_llama(folder, eos_token_id=7)
    (folder / "generation_config.json").write_text('{"eos_token_id": [2, 8, 50256]}')
    vocabulary = read(folder)
    assert (vocabulary.end, vocabulary.ends) == (2, {2, 7, 8})


@both_sentencepieces
def test_a_special_token_in_a_users_turn_changes_nothing_around_it(folder, tokenizer):
    vocabulary = read(folder, tokenizer)
    plain, tricky = vocabulary.encode_chat("a<?s>b"), vocabulary.encode_chat("a</s>b")
    assert pieces(vocabulary, tricky) == [piece.replace(b"?", b"/") for piece in pieces(vocabulary, plain)]
    assert (tricky.count(2), vocabulary.encode_chat("a</s>b", special=True).count(2)) == (1, 2)


def test_a_template_is_read_from_its_own_file_or_from_a_list(folder):
    tiny_llama(folder)
    named = [{"name": "tools", "template": "x"}, {"name": "default", "template": "list {{ messages[0].content }}"}]
    edit_json(folder / "tokenizer_config.json", chat_template=named)
    assert read(folder).chat_template(Chat.of(("user", "hi"))) == "list hi"
    (folder / "chat_template.jinja").write_text("file {{ messages[0].content }}\n", "utf-8-sig")
    assert read(folder).chat_template(Chat.of(("user", "hi"))) == "file hi"


def with_template(folder, template):
    tiny_llama(folder)
    edit_json(folder / "tokenizer_config.json", chat_template=template)
    return read(folder)


def test_a_template_can_use_what_transformers_offers_it(folder):
    template = "{{ messages[0].content | tojson }}{% generation %}!{% endgeneration %}{{ tools is none }}"
    vocabulary = with_template(folder, template)
    assert vocabulary.chat_template(Chat.of(("user", "é <b>"))) == '"é <b>"!True'
    assert vocabulary.spell(vocabulary.encode_chat("</s>")) == b' "</s>"!True'


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception.__globals__.keys() }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{% for i in range(10 ** 9) %}{% endfor %}", "too big"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{% if %}", "Expected an expression"),
        ("{{ raise_exception('a system turn must come first') }}", "a system turn must come first"),
        ("{{ '' }}", "no text"),
    ],
)
def test_a_template_that_fails_or_leaves_the_sandbox_is_a_clear_error(folder, template, cause):
    vocabulary = with_template(folder, template)
    with pytest.raises(TokenwalkError, match=f"chat template failed: .*{cause}"):
        vocabulary.encode_chat("hi")
    assert vocabulary.spell(vocabulary.encode("hi")) == b"hi"


def test_chat_without_a_template_is_refused(folder):
    with pytest.raises(InputError, match="has none"):
        read(folder, byte_level).encode_chat("hi")


def test_a_byte_that_is_not_text_is_placed_in_the_users_text_not_in_the_template(folder):
    with pytest.raises(InputError, match=r"at character 2$"):
        read(folder, sentencepiece).encode_chat("a\udcff")


def test_special_tokens_are_read_from_their_older_file_too(folder):
    tiny_llama(folder)
    expected = read(folder).encode_chat("hi")
    edit_json(folder / "tokenizer_config.json", bos_token=None, eos_token=None)
    (folder / "special_tokens_map.json").write_text('{"bos_token": "<s>", "eos_token": {"content": "</s>"}}')
    assert read(folder).encode_chat("hi") == expected
    assert (expected[0], expected.count(2)) == (1, 1)


def test_added_tokens_that_only_the_settings_name_are_tokens(folder):
    tiny_llama(folder, tokenizer=byte_level)
    edit_json(folder / "tokenizer.json", added_tokens=[])
    added = {"264": {"content": "<|turn|>", "special": True}}
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"eos_token": "<|endoftext|>", "added_tokens_decoder": added})
    )
    vocabulary = read(folder)
    assert (vocabulary.encode("<|turn|><|endoftext|>", special=True), vocabulary.end) == ((264, 263), 263)


def test_a_tokenizer_json_alone_says_whether_a_text_gets_a_beginning_token(folder):
    tiny_llama(folder, tokenizer=byte_level)
    (folder / "tokenizer_config.json").write_text('{"add_bos_token": true, "bos_token": "<|endoftext|>"}')
    assert read(folder).encode_opening("a") == (64,)


@pytest.mark.parametrize("tokenizer", [byte_level, sentencepiece])
def test_an_added_token_that_the_model_lacks_is_refused_only_where_it_is_used(folder, tokenizer):
    tiny_llama(folder, tokenizer=tokenizer)
    add_token(folder, 300, "[PAD]", special=True)
    vocabulary = read(folder)
    assert (len(vocabulary), vocabulary.spell(vocabulary.encode("a[PAD]"))) == (300, b"a[PAD]")
    with pytest.raises(InputError, match=r"has '\[PAD\]'.* 300, which the model lacks"):
        vocabulary.encode("a[PAD]", special=True)


def test_sentencepiece_spells_the_spaces_of_an_added_token(folder):
    tiny_llama(folder, tokenizer=legacy_sentencepiece)
    add_token(folder, 292, "▁▁", special=False, normalized=True)
    vocabulary = read(folder)
    assert 292 in vocabulary.encode("a  b")
    assert vocabulary.spell(vocabulary.encode("a  b")) == b"a  b"


@both_sentencepieces
@pytest.mark.parametrize("text", ["the cat", " the cat", "  a", "é a", "a</s>the cat"])
def test_the_space_that_sentencepiece_adds_is_no_part_of_the_text(folder, tokenizer, text):
    vocabulary = read(folder, tokenizer)
    ids = vocabulary.encode_opening(text, special=True)[1:]
    assert b"".join(vocabulary.as_written(text, pieces(vocabulary, ids))) == text.encode()


@both_sentencepieces
def test_a_text_after_nothing_opens_as_a_text_does(folder, tokenizer):
    vocabulary = read(folder, tokenizer)
    found = [pieces(vocabulary, vocabulary.encode_after(before, "the")) for before in ((), (1,), (1, 70))]
    assert found == [[b" the"], [b" the"], [b"t", b"he"]]
