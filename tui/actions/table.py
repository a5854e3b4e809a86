"""The one table of actions. It feeds the keys, the footer, the help screen, the palette and the page of keys."""

from tokenwalk.tui.actions import app, cases, chat, move, probe, sampler, scenes, text, tree, view, walk

ACTIONS = {
    "Walk": walk.ACTIONS,
    "Text": (*text.ACTIONS, *chat.ACTIONS),
    "Move": move.ACTIONS,
    "Sampler": sampler.ACTIONS,
    "Probe": (*probe.ACTIONS, *cases.ACTIONS),
    "View": view.ACTIONS,
    "Tree": tree.ACTIONS,
    "Scenes": scenes.ACTIONS,
    "App": app.ACTIONS,
}
