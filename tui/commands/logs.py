"""What `import` prints for a log."""

import sys
from itertools import islice

from tokenwalk.engine.results import log as listing
from tokenwalk.engine.storage.formats.logs import Log
from tokenwalk.tui.commands.output import print_line, print_table, progress, report

_PRINTED = 20  # responses, and causes of bad lines
_EXCERPT = 40  # characters


def print_log(log: Log, *, as_json: bool) -> None:
    for cause, lines in islice(log.skipped.items(), _PRINTED):
        report(f"skipped {listing.bad_lines(cause, lines)}")
    if len(log.skipped) > _PRINTED:
        report("skipped more lines for other causes, which --json lists")
    if as_json:
        progress.clear()
        sys.stdout.writelines(listing.json_pieces(log))
        return
    shown = log.responses[:_PRINTED]
    print_line(listing.summary(log))
    print_table(
        listing.HEADS, (listing.cells(each, _EXCERPT) for each in shown), (each.lowest_logprob for each in shown)
    )
    if len(shown) < len(log.responses):
        print_line(f"and {len(log.responses) - len(shown):,} more, which --json lists")
    print_line(f"--line {shown[0].line} imports the first of them.")
