"""The arguments of `defrag`, and its budget of moves."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import Field

from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.framework.arguments import Arguments, Number, Period
from volcano_py.scheduling.plugins.rounds import Rounds


class DefragArguments(Arguments):
    wait: Number = Field(
        60,
        alias="defrag.waitSeconds",
        description="How long a gang's pods wait before anything moves for them.",
    )
    max_moves: int = Field(
        16,
        ge=1,
        le=10_000,
        alias="defrag.maxMoves",
        description="The most pods moved in one interval.",
    )
    interval: Period = Field(
        "10m", alias="defrag.interval", description="The period of that budget, and of emptyNodes."
    )
    empty_nodes: bool = Field(
        False,
        alias="defrag.emptyNodes",
        description="Whether to empty nodes even when no gang waits.",
    )
    dry_run: bool = Field(
        False, alias="defrag.dryRun", description="Whether to report moves in place of making them."
    )


class ProposedMove(NamedTuple):
    """A move that a dry run reports in place of making it."""

    pod: str
    uid: str
    message: str


class MoveBudget:
    """How many moves are left in the present interval."""

    def __init__(self, arguments: DefragArguments) -> None:
        self.arguments = arguments
        self.rounds = Rounds(arguments.interval)
        self.proposals: deque[ProposedMove] = deque(maxlen=arguments.max_moves)
        """What a dry run would have moved. Whoever publishes them empties it."""
        self._moved: deque[tuple[float, str]] = deque()
        """The time and UID of each move in the last interval."""
        self._now = 0.0

    def inherit(self, previous: "MoveBudget") -> None:
        self.rounds.last = previous.rounds.last
        if previous.arguments.dry_run == self.arguments.dry_run:
            self._moved = previous._moved

    def advance(self, now: float) -> None:
        self._now = now
        while self._moved and self.refills_at <= now:
            self._moved.popleft()

    @property
    def moves_left(self) -> int:
        return max(self.arguments.max_moves - len(self._moved), 0)

    @property
    def refills_at(self) -> float:
        return self._moved[0][0] + self.rounds.seconds if self._moved else 0

    def permits(self, moves: Mapping[Pod, str], why: str) -> bool:
        """Charge the budget, and say whether to go ahead. A dry run notes the moves instead."""
        uids = {pod.uid for pod in moves}
        if len(moves) > self.moves_left or any(uid in uids for _, uid in self._moved):
            return False
        self._moved.extend((self._now, pod.uid) for pod in moves)
        if self.arguments.dry_run:
            self.proposals.extend(
                ProposedMove(pod.key, pod.uid, f"would be {why}, from {pod.node} to {node}")
                for pod, node in moves.items()
            )
        return not self.arguments.dry_run
