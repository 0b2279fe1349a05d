"""What the API server refuses of time limits and budgets, also while we are down."""

import pytest

from tests.e2e.harness import ApiError


def test_a_wrong_duration_or_period_is_refused_with_the_expected_form(cluster):
    budget = {"acceleratorHours": 0.5, "period": "week"}
    cluster.add_queue("good", maxRunTime="1d12h", budgets=[budget])
    assert cluster.get("queue", "good")["spec"]["budgets"] == [budget | {"whenSpent": "Wait"}]
    for spec, expected in [
        ({"maxRunTime": "3 days"}, "must be a duration such as 90s, 1h30m or 3d"),
        ({"maxRunTime": "-1h"}, "must be a duration such as"),
        ({"budgets": [budget | {"period": "year"}]}, '"day", "week", "month"'),
        ({"budgets": [budget | {"acceleratorHours": -1}]}, "greater than or equal to 0"),
    ]:
        with pytest.raises(ApiError, match=expected):
            cluster.add_queue("bad", **spec)
