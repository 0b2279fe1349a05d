"""Lets the plugins that move running pods do so."""

from pydantic import Field

from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.nomination import look_past_leaving, review_nominations
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Mover, Session


class ShuffleArguments(Arguments):
    max_lost_hours: Number | None = Field(
        None,
        alias="maxLostHours",
        description="The most accelerator-hours of work that a victim gang may lose.",
    )


def shuffle(session: Session) -> Steps[None]:
    for mover in session.policy.having(Mover, "enabledVictim"):
        yield from mover.move(session)
    # A nomination may have outlived the config that made it.
    if session.cluster.holds.having(Purpose.NOMINATION) and session.preemptors:
        with Trial(session.cluster) as future:
            look_past_leaving(session, future)
            review_nominations(session, session.preemptors)
