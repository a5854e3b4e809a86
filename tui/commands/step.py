"""`tokens` and `next`: one text, one look."""

from argparse import Namespace

from tokenwalk.engine import limits
from tokenwalk.engine.sampling.candidates import tag
from tokenwalk.engine.text.numbers import counted, show, show_share
from tokenwalk.models.errors import InputError
from tokenwalk.tui.commands.debugging import vary_flags
from tokenwalk.tui.commands.files import check_picture, deliver, output_flags
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.options import model_flags, model_of, text_flags, text_keywords
from tokenwalk.tui.commands.output import count, print_json, print_line, print_table, quoted, shown
from tokenwalk.tui.commands.sampler import sampler_flags, sampler_keywords

_QUOTED = 30  # characters of a passage


def tokens_flags(parser: Parser) -> None:
    text_flags(parser)
    model_flags(parser)


def tokens(options: Namespace) -> None:
    result = model_of(options).tokens(**text_keywords(options))
    if options.json:
        print_json(result.to_dict())
        return
    rows = ((each.offset, each.id, shown(each.bytes), each.bytes.hex(" ")) for each in result.tokens)
    print_table((">offset", ">id", "token", "bytes"), rows)
    print_line(counted(len(result.tokens), "token"))


def next_token_flags(parser: Parser) -> None:
    tokens_flags(parser)
    sampler_flags(parser)
    parser.number("--top", limits.COUNT, "how many to list; 0 for all", limits.DEFAULT_TOP)
    output_flags(parser, "draw the distribution, once for each setting of --vary", "FILE.svg")
    vary_flags(parser)


def next_token(options: Namespace) -> None:
    if options.vary and options.output is None:
        raise InputError("--vary draws its settings side by side, so it needs -o FILE.svg")
    check_picture(options)
    keywords = text_keywords(options) | sampler_keywords(options)
    step = model_of(options).next(top=options.top, vary=options.vary, **keywords)
    if options.output is not None:
        deliver(options, [step.to_svg()])
    if options.json:
        print_json(step.to_dict())
    if options.json or options.output is not None:
        return
    repeating = any(each.repeats for each in step.candidates)
    rows = (
        (
            count(each.rank),
            each.id,
            shown(each.bytes),
            show(each.logprob, "percent"),
            show(each.logprob, "logprob"),
            tag(each.removed_by) if each.removed_by else show(each.sampler_logprob, "percent"),
            *[quoted(_end_of(each.repeats)) if each.repeats else ""] * repeating,
        )
        for each in step.candidates
    )
    heads = (">rank", ">id", "token", ">model", ">logprob", ">sampler", *["would repeat"] * repeating)
    print_table(heads, rows, (each.logprob for each in step.candidates))
    rest = "entropy ?" if step.entropy_bits is None else f"entropy {step.entropy_bits:.2f} bits"
    if step.unseen_mass is not None:
        rest = f"{show_share(step.unseen_mass, 'percent')} lies beyond the server's top {step.seen}"
    allowed = "" if step.allowed is None else f"; the constraint allows {show_share(step.allowed, 'percent')}"
    print_line(f"{count(step.kept)} of {step.size:,} kept{allowed}; {rest}")
    if (best := step.favourite) and best not in step.candidates:
        chance = show(best.sampler_logprob, "percent")
        print_line(f"the sampler's likeliest is {shown(best.bytes)}, with {chance}, from rank {count(best.rank)}")


def _end_of(passage: str) -> str:
    return passage if len(passage) <= _QUOTED else "…" + passage[-_QUOTED:]
