"""How the families of models spell their thoughts, answers and tool calls. A new family is a new row here."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tokenwalk.models.text.chat import END_THINK, THINK

# The mark that opens a reply's thoughts, and the one that closes them.
THOUGHTS = {
    THINK: END_THINK,
    "<thinking>": "</thinking>",  # Claude and Nova, when they are asked to think
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<seed:think>": "</seed:think>",  # Seed
    "<mm:think>": "</mm:think>",  # MiniMax M3
    "<ifm|think>": "</ifm|think>",  # K2 Horizon
    "<think:opensource>": "</think:opensource>",  # Hunyuan
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",  # Kimi K3
    "<|think|>": "<|end|>",  # Solar
    "<|content_thinking|>": "<|end_message|>",  # Inkling
    "to=self<|message|>": "<|eom|>",  # Muse
    "Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]",  # Apriel
}

# Marks that can stand between the thoughts and the answer.
LEAD_INS = (
    "<|start|>assistant",  # gpt-oss, Muse
    "<|channel|>final<|message|>",
    "<|channel|>final <|constrain|>json<|message|>",
    "<|channel|>commentary<|message|>",
    "to=user<|message|>",
    "<|START_RESPONSE|>",  # Cohere
    "<|START_TEXT|>",
    "<|open|>response<|sep|>",  # Kimi K3
    "<|begin|>assistant",  # Solar
    "<|content|>",
    "<|message_model|>",  # Inkling
    "<|content_text|>",
)

# Marks that close the answer, in a reply that has any of the marks above.
LEAD_OUTS = (
    "<|end|>",
    "<|return|>",
    "<|END_RESPONSE|>",
    "<|END_TEXT|>",
    "<|close|>response<|sep|>",
    "<|close|>message<|sep|>",
    "<|end_message|>",
    "[END FINAL RESPONSE]",
)


class CallSpelling(NamedTuple):
    """One way to write a tool call."""

    marks: tuple[str, ...]  # the reply's calls start at one of these
    head: str  # a pattern for all that stands before the body; NAME is the tool's name
    # "call" is JSON with the name and the arguments, or a list of such, and "calls" is several of those in a row.
    # "keyed" is JSON whose one key is the name. "arguments" are JSON or `PARAMETERS`. "gemma" is JSON with bare keys.
    body: Literal["call", "calls", "keyed", "arguments", "gemma"]
    keys: Mapping[str, str] = {}  # the family's own keys in a call, and our names for them


CALLS = (
    CallSpelling(("<tool_call>",), r"<tool_call>\s*(?=[{\[])", "call"),  # Hermes, Qwen, and any server's
    CallSpelling(("<tool_calls>",), r"<tool_calls>\s*(?=[{\[])", "calls"),  # Apriel, MiniMax M1
    CallSpelling(("<TOOLCALL>",), r"<TOOLCALL>\s*(?=[{\[])", "call"),  # Nemotron
    CallSpelling(("<|tool_call|>",), r"<\|tool_call\|>\s*(?=[{\[])", "call"),  # Granite 3
    CallSpelling(("[TOOL_CALLS]",), r"\[TOOL_CALLS\]\s*(?=[{\[])", "call"),  # Mistral Nemo
    CallSpelling(("<|function_call|>",), r"<\|function_call\|>\s*(?=\{)", "call"),  # GigaChat 3.1
    CallSpelling(("<|python_tag|>",), r"<\|python_tag\|>\s*(?=\{)", "call", {"parameters": "arguments"}),  # Llama 3
    CallSpelling(  # Cohere
        ("<|START_ACTION|>",),
        r"<\|START_ACTION\|>\s*(?=\[)",
        "call",
        {"tool_call_id": "id", "tool_name": "name", "parameters": "arguments"},
    ),
    CallSpelling(  # Inkling
        ("<|content_invoke_tool_json|>",), r"<\|content_invoke_tool_json\|>(?=\{)", "call", {"args": "arguments"}
    ),
    CallSpelling(("<|tools_prefix|>",), r"<\|tools_prefix\|>\s*(?=\[)", "keyed"),  # Apertus
    CallSpelling(("[TOOL_CALLS]",), r"\[TOOL_CALLS\]NAME(?:\[CALL_ID\]\w*)?\[ARGS\]", "arguments"),  # Mistral
    CallSpelling(  # gpt-oss
        ("to=functions.", "<|channel|>commentary to=", "<|channel|>analysis to="),
        r"to=functions\.NAME(?:<\|channel\|>|<\|constrain\|>| )(?:<\|channel\|>|<\|constrain\|>|[\w ])*<\|message\|>"
        r"|to=functions\.NAME<\|message\|>",
        "arguments",
    ),
    CallSpelling(  # DeepSeek V3.1, and then R1
        ("<｜tool▁calls▁begin｜>",),
        r"<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>\s*(?=\{)|<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\s*```json",
        "arguments",
    ),
    CallSpelling(  # Kimi K2
        ("<|tool_calls_section_begin|>",),
        r"<\|tool_call_begin\|>\s*(?:functions\.)?NAME:\d+\s*<\|tool_call_argument_begin\|>",
        "arguments",
    ),
    CallSpelling(("<|open|>tools<|sep|>",), r'<\|open\|>call tool="NAME"[^<>]*<\|sep\|>', "arguments"),  # Kimi K3
    CallSpelling(("<|tool_calls|>",), r"<\|tool_call:name\|>NAME<\|tool_call:args\|>", "arguments"),  # Solar
    CallSpelling(  # Qwen3 Coder and 3.5, Seed, Functionary 3.1
        ("<tool_call>", "<seed:tool_call>", "<function="), r"<function=NAME>", "arguments"
    ),
    CallSpelling(  # MiniMax M2, DeepSeek V3.2 and V4, Muse, MiniCPM
        (
            "<minimax:tool_call>",
            "<｜DSML｜function_calls>",
            "<｜DSML｜tool_calls>",
            "<atem:function_calls>",
            '<function name="',
        ),
        r'<(?:invoke|｜DSML｜invoke|atem:invoke|function) name="NAME">',
        "arguments",
    ),
    CallSpelling(("<tool_call>",), r"<tool_call>\s*NAME(?=\s*<(?:arg_key|/tool_call)>)", "arguments"),  # GLM, Laguna
    CallSpelling(  # Hunyuan
        ("<tool_calls:opensource>",), r"<tool_call:opensource>NAME<tool_sep:opensource>", "arguments"
    ),
    CallSpelling(("<ifm|tool_calls>",), r"<ifm\|tool_call>NAME(?=\s*<)", "arguments"),  # K2 Horizon
    CallSpelling(("<|tool_call>",), r"<\|tool_call>call:NAME(?=\{)", "gemma"),  # Gemma 4
)
GEMMA_QUOTE = '<|"|>'

# An argument between tags: the pattern of its opening, and its closing. `text` matches if it is said to be a string.
PARAMETERS = (
    (r"<parameter=(?P<key>[^<>]+)>", "</parameter>"),
    (r'<parameter name="(?P<key>[^<>"]+)">', "</parameter>"),
    (r'<param name="(?P<key>[^<>"]+)">(?P<text><!\[CDATA\[)', "]]></param>"),
    (r'<param name="(?P<key>[^<>"]+)">', "</param>"),
    (r'<atem:parameter name="(?P<key>[^<>"]+)">', "</atem:parameter>"),
    (r'<｜DSML｜parameter name="(?P<key>[^<>"]+)" string="(?:(?P<text>true)|false)">', "</｜DSML｜parameter>"),
    (r"<arg_key>(?P<key>[^<>]+)</arg_key>\s*<arg_value>", "</arg_value>"),
    (r"<ifm\|arg_key>(?P<key>[^<>]+)</ifm\|arg_key>\s*<ifm\|arg_value>", "</ifm|arg_value>"),
    (r"<arg_key:opensource>(?P<key>[^<>]+)</arg_key:opensource>\s*<arg_value:opensource>", "</arg_value:opensource>"),
    (r'<\|open\|>argument key="(?P<key>[^<>"]+)" type="(?:(?P<text>string)|\w+)"<\|sep\|>', "<|close|>argument<|sep|>"),
)
END_OF_PARAMETERS = ("</", "<|close|>call")
