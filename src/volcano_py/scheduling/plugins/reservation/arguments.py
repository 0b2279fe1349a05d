"""The arguments of `reservation`. With `sla` alone, their defaults apply."""

from pydantic import Field

from volcano_py.scheduling.framework.arguments import Arguments, Number


class ReservationArguments(Arguments):
    wait: Number = Field(
        600,
        alias="reservation.waitSeconds",
        description="A gang is overdue this long after it was created.",
    )
    min_accelerators: Number = Field(
        0,
        alias="reservation.minAccelerators",
        description="Only gangs that ask for so many accelerators get room held.",
    )
    max_share: Number = Field(
        0.25,
        le=1,
        alias="reservation.maxShare",
        description="The most of any resource that is held, beyond the first gang's room.",
    )
    evict_overruns: bool = Field(
        True,
        alias="reservation.evictOverruns",
        description="Whether work that outlasts its estimate in lent room is evicted.",
    )
    grace: Number = Field(
        60, alias="reservation.overrunGraceSeconds", description="How long it may overrun."
    )
    trust_learned: Number = Field(
        3 * 86400,
        alias="reservation.trustLearnedSeconds",
        description="Once a gang has waited this long, learned run times no longer open its room.",
    )
