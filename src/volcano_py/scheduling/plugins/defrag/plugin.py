from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import Field

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.eviction.rounds import Period, Rounds
from volcano_py.scheduling.framework.hooks import Arguments, Number, Plugin


class DefragArguments(Arguments):
    wait: Number = Field(60, alias="defrag.waitSeconds")
    max_moves: int = Field(16, ge=1, le=10_000, alias="defrag.maxMoves")
    interval: Period = Field("10m", alias="defrag.interval")
    empty_nodes: bool = Field(False, alias="defrag.emptyNodes")
    dry_run: bool = Field(False, alias="defrag.dryRun")


class Proposal(NamedTuple):
    pod: str
    uid: str
    message: str


class Defrag(Plugin[DefragArguments]):
    """Has `shuffle` gather free accelerators, and keeps its budget of moves."""

    name = "defrag"
    arguments_model = DefragArguments

    def __init__(
        self, cluster: Cluster, arguments: DefragArguments, flags: Mapping[str, bool]
    ) -> None:
        super().__init__(cluster, arguments, flags)
        self.rounds = Rounds(arguments.interval)
        self.proposals: deque[Proposal] = deque(maxlen=arguments.max_moves)
        """What a dry run would have moved. Whoever publishes them empties it."""
        self._moved: deque[tuple[float, str]] = deque()
        """The time and UID of each move in the last interval."""
        self._now = 0.0

    def inherit(self, previous: "Defrag") -> None:
        self.rounds.last = previous.rounds.last
        if previous.arguments.dry_run == self.arguments.dry_run:
            self._moved = previous._moved

    def open_session(self, now: float) -> None:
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
                Proposal(pod.key, pod.uid, f"would be {why}, from {pod.node} to {node}")
                for pod, node in moves.items()
            )
        return not self.arguments.dry_run
