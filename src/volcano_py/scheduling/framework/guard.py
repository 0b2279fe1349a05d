"""Keeps an error in a third party's plugin with the gang, pod or queue that it was asked about."""

import math
from collections.abc import Callable, Collection, Hashable
from functools import partial
from typing import Any, TypeVar

from volcano_py.api.namespace_queue import NAMESPACE_QUEUE
from volcano_py.api.pod import POD
from volcano_py.api.quantity import PODS, Resources
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.faults import Fault, Faults
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Refusal
from volcano_py.errors import UserError, describe
from volcano_py.scheduling.framework import answers
from volcano_py.scheduling.framework.hooks import Load, Rank, Revocation, Verdicts

_T = TypeVar("_T")


class GuardedPlugin:
    """Stands in for a third party's plugin, and names it in each of its errors.

    A hook that is asked outside any gang's turn gives a safe answer in place of an error: last
    in line, not admitted, or not to be evicted. The others raise, which ends the turn.
    """

    def __init__(self, plugin: Any, faults: Faults) -> None:
        self.name: str = plugin.name
        self._plugin = plugin
        self._faults = faults
        self._nodes = plugin.cluster.nodes

    def queue_rank(self, queue: Queue) -> Rank:
        try:
            return self._checked("queue_rank", answers.sort_key, queue)
        except UserError as error:
            kind = NAMESPACE_QUEUE if "/" in queue.name else QUEUE
            self._faults.unreported.append(Fault("place", (kind, queue.name, ""), error))
            return answers.LAST

    def gang_rank(self, gang: Gang) -> Rank:
        with self._faults.catching(gang):
            return self._checked("gang_rank", answers.sort_key, gang)
        return answers.LAST

    def admits(self, gang: Gang) -> Refusal | bool:
        try:
            vote: Refusal | bool = self._ask(self._plugin.admits, gang)
        except UserError as error:
            vote = self._faults.set_aside(gang, error)
        return vote

    def starving(self, gang: Gang) -> bool:
        with self._faults.catching(gang):
            return bool(self._ask(self._plugin.starving, gang))
        return False

    def protects(self, pod: Pod) -> bool:
        try:
            return bool(self._ask(self._plugin.protects, pod))
        except UserError as error:
            self._faults.unreported.append(Fault("place", (POD, pod.key, pod.uid), error))
            return True

    def protected_until(self, gang: Gang, pod: Pod) -> float:
        try:
            return float(self._ask(self._plugin.protected_until, gang, pod))
        except UserError as error:
            self._faults.unreported.append(Fault("place", (POD, pod.key, pod.uid), error))
            return math.inf

    def may_disrupt(self, pods: Collection[Pod], earlier: Collection[Pod]) -> bool:
        try:
            return bool(self._ask(self._plugin.may_disrupt, pods, earlier))
        except UserError as error:
            self._faults.unreported += [Fault("place", (POD, p.key, p.uid), error) for p in pods]
            return False

    def revocations(self, now: float) -> list[Revocation]:
        try:
            return self._checked("revocations", answers.revocations, now)
        except UserError as error:  # It belongs to no gang or pod, so it is told on the root queue.
            self._faults.unreported.append(Fault("place", (QUEUE, "root", ""), error))
            return []

    def on_place(self, gang: Gang, pod: Pod) -> None:
        with self._faults.catching(gang):
            self._ask(self._plugin.on_place, gang, pod)

    def on_unplace(self, gang: Gang, pod: Pod) -> None:
        with self._faults.catching(gang):
            self._ask(self._plugin.on_unplace, gang, pod)

    def gang_traits(self, gang: Gang) -> Hashable:
        with self._faults.catching(gang):
            return self._checked("gang_traits", answers.hashable, gang)
        return gang

    def pod_traits(self, gang: Gang, pod: Pod) -> Hashable | None:
        return self._checked("pod_traits", answers.hashable, gang, pod)

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        return self._checked(
            "over_quota", answers.optional_refusal, gang, request, borrowing=borrowing
        )

    def filter_pod(self, pod: Pod) -> Verdicts:
        return self._checked("filter_pod", partial(answers.masks, len(self._nodes)), pod)

    def score_pod(self, pod: Pod, scores: Scores) -> Scores | None:
        return self._checked("score_pod", partial(answers.points, len(scores)), pod, scores)

    def pod_rank(self, pod: Pod) -> Rank:
        return self._checked("pod_rank", answers.sort_key, pod)

    def filter_nodes(self, shape: Shape) -> Verdicts:
        return self._checked("filter_nodes", partial(answers.masks, len(self._nodes)), shape)

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        return self._checked("score_nodes", partial(answers.points, len(eligible)), shape, eligible)

    def score_load(self, shape: Shape, load: Load) -> Scores | None:
        return self._checked("score_load", partial(answers.points, len(load[PODS])), shape, load)

    def _checked(self, hook: str, check: Callable[[Any], _T], *given: Any, **named: Any) -> _T:
        """Ask the hook of that name, and pass its answer through `check`."""

        def ask() -> _T:
            return check(getattr(self._plugin, hook)(*given, **named))

        try:
            return self._ask(ask)
        except answers.AnswerError as error:
            raise UserError(f"{hook} of the plugin {self.name} gave {error}") from None

    def _ask(self, hook: Callable[..., _T], *arguments: object) -> _T:
        try:
            return hook(*arguments)
        except answers.AnswerError:
            raise
        except Exception as error:
            raise UserError(f"the plugin {self._plugin.name} raised {describe(error)}") from error
