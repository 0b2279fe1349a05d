"""`volcano-py` with a planted bug, to show that the checker fires: bugs.py NAME run ..."""

import sys


def forget_terminating_pods():
    """Gives away the room of a pod as soon as its deletion begins."""
    from volcano_py.cluster.cache import Cluster

    record = Cluster.record
    Cluster.record = lambda self, seen: (
        None if seen.metadata.deletion_timestamp else record(self, seen)
    )


def ignore_capability():
    from volcano_py.scheduling.placement.pods import Placement

    Placement.over_quota = lambda self, request: None


def ignore_gang_minimum():
    _misread_groups(min_member=1, min_by_role={})


def ignore_topology():
    _misread_groups(topology=None, subgroups=())


def _misread_groups(**fields):
    from volcano_py.cluster.gangs.gangs import Gangs

    spec_of = Gangs._spec_of
    Gangs._spec_of = lambda self, gang: spec_of(self, gang)._replace(**fields)


BUGS = {
    bug.__name__: bug
    for bug in (forget_terminating_pods, ignore_capability, ignore_gang_minimum, ignore_topology)
}

if __name__ == "__main__":
    from volcano_py.cli.main import main

    BUGS[sys.argv.pop(1)]()
    main()
