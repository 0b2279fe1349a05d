"""The scheduler's answers, as one user may read them."""

from volcano_py.api.base import Json
from volcano_py.dashboard.access.sight import Sight
from volcano_py.explanation.answer import Answer


def answer(said: Answer, sight: Sight) -> Json:
    """What `explain -o json` prints, if the user sees everything."""
    shown: Json = sight.masked(said.model_dump(mode="json", by_alias=True))
    return shown
