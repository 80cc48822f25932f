"""Match labelled inputs by name."""

from collections.abc import Hashable, Sequence


def label_order(
    given: Sequence[Hashable] | None, wanted: Sequence[Hashable] | None
) -> list[int] | slice:
    """The index that puts ``given`` in the order of ``wanted``, if they are the same labels."""
    if given is None or wanted is None:
        return slice(None)
    place = {label: i for i, label in enumerate(given)}
    same = len(place) == len(given) == len(wanted) and place.keys() == set(wanted)
    return [place[label] for label in wanted] if same else slice(None)
