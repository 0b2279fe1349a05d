"""Evicts the pods that a plugin says may not stay where they are."""

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.framework.hooks import Revocation, Revoker
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session


def revoke(session: Session) -> Steps[None]:
    """No room is held for the victims' replacements, and every veto and budget holds."""
    for plugin in session.policy.having(Revoker):
        for revocation in list(plugin.revocations(session.now)):
            for gang, pods in _victims(session, revocation).items():
                evictions = (session.evict(pod, plugin.name, revocation.why) for pod in pods)
                yield Plan(gang.key, evictions=tuple(evictions))
            yield None


def _victims(session: Session, revocation: Revocation) -> dict[Gang, list[Pod]]:
    cluster, policy = session.cluster, session.policy
    by_gang: dict[Gang, list[Pod]] = {}
    chosen: list[Pod] = []
    for pod in dict.fromkeys(revocation.pods):
        if len(chosen) >= revocation.at_most:
            break
        # An earlier revocation may have taken it, which leaves this record outdated.
        gang = cluster.gangs.of(pod) if cluster.pods.get(pod.key) is pod else None
        if not (gang and gang.ours and pod.running) or policy.protects(gang, pod):
            continue
        if policy.may_disrupt([pod], chosen):
            chosen.append(pod)
            by_gang.setdefault(gang, []).append(pod)
    return by_gang
