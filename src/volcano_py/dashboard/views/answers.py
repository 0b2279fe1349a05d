"""The scheduler's answers, as one user may read them."""

from volcano_py.api.base import Json, split_key
from volcano_py.dashboard.access.sight import OTHER_WORK, Sight
from volcano_py.explanation.answer import Answer


def answer(said: Answer, sight: Sight) -> Json:
    """What `explain -o json` prints, if the user sees everything."""
    shown: Json = sight.masked(said.model_dump(mode="json", by_alias=True))
    # These are names and nothing else, so they need no search for names.
    shown["queue"] = said.queue and sight.queue(said.queue)
    if said.ahead:
        shown["ahead"] = [
            key if sight.sees(split_key(key)[0]) else OTHER_WORK for key in said.ahead
        ]
    return shown
