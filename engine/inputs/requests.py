"""A request body's settings as tokenwalk's keywords, from OpenAI's, vLLM's, llama-server's and Ollama's spellings."""

import re
from collections.abc import Mapping
from typing import Any

from tokenwalk.engine.inputs.schemas import bare_schema
from tokenwalk.models.errors import InputError

Body = dict[str, Any]

NESTS = ("options", "extra_body", "extra_params")  # Ollama's, the OpenAI client's and llama-server's

# For each keyword that takes a number, its other spellings.
_NUMBERS = {
    "temperature": (),
    "top_k": (),
    "top_p": (),
    "min_p": (),
    "typical_p": (),
    "top_n_sigma": (),
    "dynatemp_range": (),
    "dynatemp_exp": ("dynatemp_exponent",),
    "xtc_probability": (),
    "xtc_threshold": (),
    "repetition_penalty": ("repeat_penalty",),
    "presence_penalty": (),
    "frequency_penalty": (),
    "dry_multiplier": (),
    "dry_base": (),
    "dry_allowed_length": (),
    "dry_penalty_last_n": (),
    "no_repeat_ngram": ("no_repeat_ngram_size",),
    "seed": (),
    "max_tokens": ("max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict"),
}
_RANDOM_SEED = 2**32 - 1  # llama-server's -1, as it reports it

# Keys that change the reply and have no counterpart here, with the values at which they do nothing.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "adaptive_target": (-1,),
    "allowed_token_ids": (),
    "bad_words": ([],),
    "best_of": (1,),
    "chat_template": ("",),
    "function_call": ("auto", "none"),
    "functions": ([],),
    "grammar": ("",),
    "guided_grammar": ("",),
    "guided_whitespace_pattern": (),
    "ignore_eos": (False,),
    "images": ([],),
    "include_stop_str_in_output": (False,),
    "logits_processors": ([],),
    "lora": ([],),
    "min_keep": (0, 1),
    "min_tokens": (0,),
    "mirostat": (0,),
    "modalities": (["text"],),
    "n_indent": (0,),
    "previous_response_id": (),
    "prompt_embeds": (),
    "reasoning_budget": (-1,),
    "reasoning_budget_tokens": (-1,),
    "repetition_detection": (),
    "stop_token_ids": ([],),
    "structural_tag": (),
    "suffix": ("",),
    "t_max_predict_ms": (0, -1),
    "template": ("",),
    "tfs_z": (1,),
    "thinking": ({"type": "disabled"},),
    "thinking_budget_tokens": (-1,),
    "thinking_token_budget": (-1,),
    "tool_choice": ("auto", "none", {"type": "auto"}, {"type": "none"}),
    "top_a": (0,),
    "truncate_prompt_tokens": (),
    "use_beam_search": (False,),
    "verbosity": ("medium",),
    "vllm_xargs": ({},),
    "web_search_options": (),
}

_CONSTRAINT_KEYS = {
    "response_format": "schema",
    "json_schema": "schema",
    "format": "schema",
    "guided_json": "schema",
    "output_format": "schema",
    "output_config.format": "schema",
    "text.format": "schema",
    "structured_outputs.json": "schema",
    "structured_outputs.json_object": "schema",
    "guided_regex": "regex",
    "structured_outputs.regex": "regex",
    "guided_choice": "choice",
    "structured_outputs.choice": "choice",
}
_IDLE_PARTS = (("structured_outputs.disable_fallback", True), ("text.verbosity", "medium"))

_PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
# llama-server's samplers in its own order, each with its stages and the keywords that switch those on.
_LLAMA_SAMPLERS = {
    "penalties": (_PENALTIES, _PENALTIES),
    "dry": (("dry",), ("dry_multiplier",)),
    "top_n_sigma": (("top_n_sigma",), ("top_n_sigma",)),
    "top_k": (("top_k",), ("top_k",)),
    "typ_p": (("typical_p",), ("typical_p",)),
    "top_p": (("top_p",), ("top_p",)),
    "min_p": (("min_p",), ("min_p",)),
    "xtc": (("xtc",), ("xtc_probability",)),
    "temperature": (("temperature",), ("temperature", "dynatemp_range")),
}
_LLAMA_WINDOW = 64  # tokens that its penalties and DRY count, unless it is told otherwise
_WHOLE_TEXT = 1_000_000  # a window of this many tokens is longer than any walk
_LLAMA_BREAKERS = {"\n", ":", '"', "*"}
# Keys that only one kind of server takes, and so tell whose order of stages is meant.
_LLAMA_KEY = re.compile(
    r"options|think|keep_alive|format|samplers|cache_prompt|id_slot|json_schema|typical_p|top_n_sigma"
    r"|n_(predict|probs|keep)|num_predict|(repeat|dry|xtc|dynatemp|mirostat)(_.*)?"
)
_VLLM_KEY = re.compile(r"repetition_penalty|structured_outputs|guided_.*|min_tokens|stop_token_ids|skip_special_tokens")


# Keys that a server may read, and that mean nothing to a model which is stepped.
_PASSED_ON = (
    *("model", "n", "logprobs", "top_logprobs", "parallel_tool_calls", "prediction", "service_tier", "provider"),
    *("num_ctx", "prompt_cache_key"),
)
_CONVERSATION = (
    *("messages", "system", "tools", "documents", "chat_template_kwargs", "enable_thinking", "reasoning"),
    *("reasoning_effort", "continue_final_message", "add_generation_prompt", "add_special_tokens"),
)
# In a table these are read only from a row that is a request body. In any other they are a data set's own columns.
BODY_ONLY_KEYS = {*_PASSED_ON, "documents"} - {"parallel_tool_calls", "num_ctx"}
TURNS_ONLY_KEYS = {*_CONVERSATION, "think", "parallel_tool_calls"}  # these mean nothing beside a plain text
IDLE_KEYS = ("stream", "stream_options", "store", "user", "metadata")  # of a request; they never change its reply
STOP_KEYS = ("stop", "stop_sequences")
NUMBER_KEYS = tuple(key for keyword, others in _NUMBERS.items() for key in (keyword, *others))
CONSTRAINT_KEYS = {key.partition(".")[0] for key in _CONSTRAINT_KEYS}
_KNOWN = {*_PASSED_ON, *_CONVERSATION, *STOP_KEYS, *NUMBER_KEYS, *CONSTRAINT_KEYS, *_UNSUPPORTED, "logit_bias"}


def is_request_key(key: str) -> bool:
    """Whether some server is known to read this key, other than as a prompt."""
    return (key in _KNOWN and key != "text") or bool(_LLAMA_KEY.fullmatch(key) or _VLLM_KEY.fullmatch(key))


def spellings(key: str) -> tuple[str, ...]:
    """Return all the keys that set the same thing as this one."""
    kinds = ((keyword, *others) for keyword, others in _NUMBERS.items())
    return next((keys for keys in (*kinds, STOP_KEYS) if key in keys), (key,))


def request_body(document: Mapping[Any, Any]) -> Body:
    """Return a request's keys in one flat table, in lower case and without nulls. It may be a batch file's line."""
    body = _lower(document)
    if isinstance(body.get("body"), Mapping):
        body = _lower(body["body"])
    for nest in NESTS:
        if isinstance(body.get(nest), Mapping):
            body |= _lower(body[nest])
        else:
            body.pop(nest, None)  # a table of cases may have a column of this name
    return body


def request_settings(document: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the keywords of a sampler, `stop` and `max_tokens`, as far as the request sets them.

    A key that would change the reply and cannot be honoured is refused. A key that no server knows is ignored, as
    servers ignore it. The ranges of the numbers are checked when they become a sampler.
    """
    body = request_body(document)
    refuse_unsupported(body)
    settings = _numbers(body) | _constraint(body)
    if stops := _stops(body):
        settings["stop"] = stops
    if body.get("logit_bias"):
        settings["logit_bias"] = _biases(body["logit_bias"])
    if any(_LLAMA_KEY.fullmatch(key) for key in body):
        return _as_llama_runs(body, settings)
    # OpenAI's two penalties skip the prompt, as vLLM's do.
    if any(_VLLM_KEY.fullmatch(key) for key in body) or any(settings.get(key) for key in (*_PENALTIES, "min_p")):
        settings["preset"] = "vllm"
    return settings


def refuse_unsupported(body: Body) -> None:
    for key, neutral in _UNSUPPORTED.items():
        if key in body and body[key] not in neutral:
            raise unsupported(key, body[key])


def literal_regex(text: str) -> str:
    """A constraint's regex that allows exactly this text."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def unsupported(key: str, value: object, reason: str = "") -> InputError:
    return InputError(f"{key} is {value!r:.40}, which changes the reply and cannot be honoured{reason}; remove it")


def _lower(record: Mapping[Any, Any]) -> Body:
    return {str(key).strip().lower(): value for key, value in record.items() if value is not None}


def _numbers(body: Body) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for keyword, others in _NUMBERS.items():
        given = {key: body[key] for key in (keyword, *others) if key in body}
        for key, value in given.items():
            if isinstance(value, bool) or not isinstance(value, int | float):
                raise InputError(f"{key} must be a number, not {value!r:.40}")
            settings[keyword] = value
        if len(set(given.values())) > 1:
            raise InputError(f"{' and '.join(given)} set the same thing to different values; keep one")
    # Servers write "off", "random" and "no limit" as negative numbers.
    for keyword in ("top_k", "top_n_sigma"):
        if settings.get(keyword, 0) < 0:
            settings[keyword] = 0
    if settings.get("seed") in (-1, _RANDOM_SEED):
        del settings["seed"]
    if settings.get("max_tokens", 0) < 0:
        del settings["max_tokens"]
    return settings


def _stops(body: Body) -> list[str]:
    stops = []
    for key in STOP_KEYS:
        given = body.get(key, [])
        texts = [given] if isinstance(given, str) else given
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"{key} must be a text or a list of texts, not {given!r:.40}")
        stops += [text for text in texts if text]
    return stops


def _biases(given: object) -> dict[str, float]:
    """llama-server also takes a list of pairs, and false for a ban."""
    biases: dict[str, float] = {}
    pairs = list(given.items()) if isinstance(given, Mapping) else given
    for pair in pairs if isinstance(pairs, list | tuple) else [pairs]:
        match pair:
            case [token, int(bias) | float(bias)] if re.fullmatch(r"[0-9]+", str(token)):
                total = biases.get(str(token), 0) + (-100 if bias is False else bias)
                biases[str(token)] = min(max(total, -100), 100)
            case _:
                raise InputError(f"logit_bias must give a number for each token's id, not {pair!r:.40}")
    return biases


def _constraint(body: Body) -> dict[str, Any]:
    """Return the `regex` or `schema` that the reply must fit."""
    given = {key: body[key] for key in body if key in _CONSTRAINT_KEYS}
    for nest in ("structured_outputs", "text", "output_config"):
        if isinstance(body.get(nest), Mapping):
            given |= {f"{nest}.{key}": value for key, value in _lower(body[nest]).items()}
    found: dict[str, Any] = {}
    for key, value in given.items():
        if value in ("", False, {"type": "text"}) or (key, value) in _IDLE_PARTS:
            continue
        kind = _CONSTRAINT_KEYS.get(key)
        if kind == "schema":
            form = _schema(key, value)
        elif kind == "regex" and isinstance(value, str):
            form = value
        elif kind == "choice" and isinstance(value, list) and value and all(isinstance(each, str) for each in value):
            kind, form = "regex", "|".join(map(literal_regex, value))
        else:
            raise unsupported(key, value)
        if found.setdefault(kind, form) != form:
            raise InputError(f"{key} gives a second {kind}; keep one")
    return found


def _schema(key: str, value: object) -> object:
    try:
        return bare_schema({key.rpartition(".")[2]: value})
    except InputError:
        raise InputError(f"{key} holds no JSON Schema: {value!r:.60}") from None


def _as_llama_runs(body: Body, settings: dict[str, Any]) -> dict[str, Any]:
    """Add the order and the windows of llama.cpp, which Ollama runs too."""
    samplers = body.get("samplers", list(_LLAMA_SAMPLERS))
    if not isinstance(samplers, list) or samplers != list(dict.fromkeys(map(str, samplers))):
        raise unsupported("samplers", samplers, " unless it is a list that names each once")
    for name in set(samplers) - _LLAMA_SAMPLERS.keys():
        raise unsupported("one of samplers", name)
    window = body.get("repeat_last_n", _LLAMA_WINDOW)
    for name, (_, keywords) in _LLAMA_SAMPLERS.items():
        if name not in samplers or (name == "penalties" and window == 0):
            settings = {key: value for key, value in settings.items() if key not in keywords}
    if settings.get("temperature", 0) < 0:
        settings["temperature"] = 0
    if settings.get("dry_multiplier"):
        settings.setdefault("dry_penalty_last_n", _LLAMA_WINDOW)
        breakers = body.get("dry_sequence_breakers", list(_LLAMA_BREAKERS))
        if not isinstance(breakers, list) or set(map(str, breakers)) != _LLAMA_BREAKERS:
            raise unsupported("dry_sequence_breakers", breakers)
    whole_text = isinstance(window, int) and not 0 <= window < _WHOLE_TEXT
    penalised = settings.get(_PENALTIES[0], 1) != 1 or any(settings.get(key) for key in _PENALTIES[1:])
    if penalised and not whole_text and window != _LLAMA_WINDOW:
        raise unsupported("repeat_last_n", window, f": penalties count the last {_LLAMA_WINDOW} tokens, or all for -1")
    settings["preset"] = "default" if whole_text else "llama.cpp"
    if whole_text or samplers != list(_LLAMA_SAMPLERS):
        settings["order"] = [stage for name in samplers for stage in _LLAMA_SAMPLERS[name][0]]
    return settings
