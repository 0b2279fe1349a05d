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
        ('pod "theirs/b" is in the way', 'pod "another tenant\'s work" is in the way'),
        ("a quota of namespace theirs", "a quota of another namespace"),
    ],
)
def test_other_tenants_names_are_masked_wherever_they_stand(said, shown):
    assert SIGHT.masked({"items": [{"text": said}]}) == {"items": [{"text": shown}]}


def test_a_queues_bare_name_is_masked_at_any_depth():
    said = {"queue": "vision", "blockers": [{"queue": "speech"}]}
    assert SIGHT.masked(said) == {"queue": "vision", "blockers": [{"queue": "another queue"}]}


@pytest.mark.parametrize(
    "said",
    [
        "2/2 tasks need 16 nvidia.com/gpu or accelerator/H100, hypernode/rack-3 has 12 left",
        "needs 8 nvidia.com/gpu, resourcequota/gpus has 4 left",
        "subgroup worker/1 finds no room for 4 pods",
        'cannot open /data/set/part-1, or pull "acme/trainer:v2"',
        "should be a Job of batch/v1",
    ],
)
def test_a_slash_that_names_no_work_is_left_as_it_is(said):
    assert SIGHT.masked(said) == said
