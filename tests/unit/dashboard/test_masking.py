import pytest

from volcano_py.dashboard.access.sight import Sight

SIGHT = Sight(namespaces={"ours"}, queues={"vision"}, others={"theirs", "node"})


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("used by ours/a, theirs/b, theirs/c.v2.", "used by ours/a, another tenant's work."),
        ("evicted for gone/job: it is urgent", "evicted for another tenant's work: it is urgent"),
        ("held for node/job", "held for another tenant's work"),
        ("queue/speech borrows from queue/vision", "another queue borrows from queue/vision"),
        ("queue/speech's share", "another queue's share"),
        ("queue/theirs/dev, not queue/ours/dev", "another queue, not queue/ours/dev"),
        ("a quota of namespace theirs", "a quota of another namespace"),
    ],
)
def test_other_tenants_names_are_masked_wherever_they_stand(said, shown):
    assert SIGHT.masked({"items": [{"text": said}]}) == {"items": [{"text": shown}]}


def test_a_queues_bare_name_is_masked_at_any_depth():
    said = {"queue": "vision", "blockers": [{"queue": "speech"}]}
    assert SIGHT.masked(said) == {"queue": "vision", "blockers": [{"queue": "another queue"}]}


def test_resources_fractions_and_the_network_are_no_names():
    said = "2/2 tasks need 16 nvidia.com/gpu or accelerator/H100, hypernode/rack-3 has 12 left"
    assert SIGHT.masked(said) == said
