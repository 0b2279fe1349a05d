import pytest

from volcano_py.cli.kubectl import checked_name
from volcano_py.cli.printing import age, print_table
from volcano_py.errors import UserError


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-5, "0s"), (119, "119s"), (200, "3m20s"), (3601, "60m"), (7200, "2h"), (187200, "2d4h")],
)
def test_an_age_has_at_most_two_units(seconds, text):
    assert age(1000, now=1000 + seconds) == text


def test_a_table_keeps_names_as_text(capsys):
    print_table(["NAME", "PODS"], [["1e5", 3], ["007", 12], ["[red]\x1b", 0]])

    assert capsys.readouterr().out.splitlines() == [
        "NAME     PODS",
        "1e5      3",
        "007      12",
        "[red]    0",
    ]


@pytest.mark.parametrize("name", ["", "..", "a/b", "a?x=1", "Upper"])
def test_a_name_that_would_change_the_request_path_is_refused(name):
    with pytest.raises(UserError, match="not a valid name"):
        checked_name(name)
