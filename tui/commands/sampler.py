"""The sampler's flags, and the keywords of the Python interface that they stand for."""

from argparse import Namespace
from typing import Any

from tokenwalk.engine import limits
from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.engine.sampling.sampler import PRESETS, TOKEN_ID, Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.models.errors import InputError
from tokenwalk.tui.commands.flags import Parser


def sampler_flags(parser: Parser) -> None:
    for stage in STAGES.values():
        if stage.name != BIAS:
            parser.number(f"--{stage.name}", stage.allowed, f"{stage.help}; {stage.off} is off", name="X")
    parser.add_argument(f"--{BIAS}", action="append", metavar="ID=VALUE", help=f"{STAGES[BIAS].help}; repeats")
    parser.number("--seed", limits.SEED, "default: chosen at random, and reported")
    parser.add_argument("--preset", choices=list(PRESETS), help="another sampler's order and penalty rules")
    parser.add_argument("--order", metavar="STAGE,STAGE", help="these stages take each other's places, in this order")


def sampler_keywords(options: Namespace) -> dict[str, Any]:
    names = [name.replace("-", "_") for name in (*STAGES, "seed", "preset", "order")]
    biases = {}
    for pair in options.logit_bias or []:
        token, equals, bias = pair.partition("=")
        if not equals:
            raise InputError(f"--{BIAS} takes ID=VALUE, such as 640=-5, not {pair!r:.40}")
        id = int(TOKEN_ID.parse(token, f"the id in --{BIAS}"))
        biases[id] = STAGES[BIAS].allowed.parse(bias, f"the value in --{BIAS}")
    return {name: getattr(options, name) for name in names} | {"logit_bias": biases}


def sampler_of(options: Namespace, base: Sampler | None = None) -> Sampler:
    """`base`, changed by the flags that were given."""
    return sampler_from(sampler_keywords(options), base)
