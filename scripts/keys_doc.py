"""Print the page of keys from the table of actions: `python scripts/keys_doc.py > docs/reference/keys.md`."""

from tokenwalk.tui.actions.table import ACTIONS

OPENING = """\
# Keys

A key means the same in every pane, with two exceptions. In the Sampler, `left` and `right` adjust a value and digits or
`enter` type one. In the Tree, keys act on the highlighted row. A view lists its own keys in the footer, and
keeps [the same rules](app.md#the-same-in-every-view) as all others. The action's name
is what the palette (`:`) and the [config file](config.md) use.
"""


def page() -> str:
    lines = [OPENING]
    for group, actions in ACTIONS.items():
        lines += [f"## {group}\n", "| keys | action | does |", "| --- | --- | --- |"]
        lines += [
            f"| {' '.join(f'`{key}`' for key in each.keys.split())} | {each.id} | {each.help} |" for each in actions
        ]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
