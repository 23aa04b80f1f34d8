"""Mutations that resize a hidden node, and with it every filter that touches it."""

from msgspec.structs import replace

from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_SIDE


def resize(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    return _resize(draft, stream, settings, ("height", "width"))


def resize_x(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    return _resize(draft, stream, settings, ("width",))


def resize_y(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    return _resize(draft, stream, settings, ("height",))


def _resize(
    draft: Draft, stream: Stream, settings: MutationSettings, axes: tuple[str, ...]
) -> bool:
    if not (hidden := draft.hidden()):
        return False
    node = stream.choice(hidden)
    step = stream.choice((-1, 1)) * (1 + stream.below(settings.resize_step))
    sides = {axis: min(max(getattr(node, axis) + step, 1), MAX_SIDE) for axis in axes}
    draft.nodes[node.id] = replace(node, **sides)
    return draft.nodes[node.id] != node
