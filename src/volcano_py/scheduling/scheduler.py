"""The core's front door."""

from volcano_py.cluster.cache import Cluster
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.actions.enqueue import admit_all
from volcano_py.scheduling.actions.repair import repair
from volcano_py.scheduling.config import Config
from volcano_py.scheduling.finder import NodeFinder
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.policy import Policy
from volcano_py.scheduling.session import Session


class Scheduler:
    def __init__(self, cluster: Cluster, config: Config) -> None:
        self.cluster = cluster
        self.policy = Policy(cluster, ())
        self.configure(config)

    def configure(self, config: Config) -> None:
        previous = self.policy.plugins
        self.config = config
        self.policy = Policy(self.cluster, config.tiers)
        for name in self.policy.plugins.keys() & previous.keys():
            self.policy.plugins[name].inherit(previous[name])
        self.finder = NodeFinder(self.cluster.nodes, self.policy)
        self.cluster.waiting.wake_all()

    @property
    def unfinished(self) -> bool:
        """Whether another session could do more even if nothing changes."""
        return bool(self.cluster.waiting.awake or self.cluster.waiting.signals)

    def session(self, now: float) -> Steps[None]:
        """Decide all that can be decided at this time. Equal inputs give equal plans.

        Nothing may change the cache until the session ends. If it is closed early, the gangs
        that it did not reach stay awake for the next one.
        """
        cluster, config = self.cluster, self.config
        cluster.settle(now)
        for plugin in self.policy.plugins.values():
            plugin.open_session(now)
        cluster.waiting.rouse(self.finder.fits)
        session = Session(
            cluster, self.policy, self.finder, config.actions, config.action_arguments, now
        )
        yield from repair(session)
        if "enqueue" not in config.actions:
            admit_all(session)
        for name in config.actions:
            yield from ACTIONS[name].run(session)
