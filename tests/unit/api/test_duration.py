import pytest

from volcano_py.api.duration import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("250ms", 0.25), ("+.5m1s", 31)],
)
def test_go_durations_are_read_as_seconds(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize(("text", "hours"), [("3d", 72), ("1d12h", 36), ("0.5d", 12)])
def test_a_day_is_24_hours(text, hours):
    assert parse_duration(text) == hours * 3600


@pytest.mark.parametrize("text", ["", "5", "1w", "-1s", "1h 30m", "s", "1s\n", "9" * 99 + "s"])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="not a duration such as"):
        parse_duration(text)
