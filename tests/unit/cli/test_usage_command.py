import csv
import io

import pytest
from click.testing import CliRunner

from volcano_py.accounting.spreadsheet import as_csv
from volcano_py.accounting.usage import Hours, Total
from volcano_py.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--since", "03/04/2026"], "is not a day such as 2026-03-31, a month such as 2026-03"),
        (["--until", "2026-02-30"], "is not a day such as"),
        (["--since", "2026-13"], "is not a day such as"),
        (["--since", "99999999999d"], "is not a day such as"),
        (["--since", "yesterday"], "or a time ago such as 7d"),
        (["--by", "queue,modle"], "did you mean 'model'?"),
    ],
)
def test_a_wrong_option_is_refused_with_the_expected_form(arguments, expected):
    result = CliRunner().invoke(main, ["usage", *arguments])
    assert result.exit_code == 2
    assert expected in " ".join(result.output.split())


@pytest.mark.parametrize("name", ["marketing-1", "decoder2", "junior-3", "may"])
def test_a_name_that_only_begins_like_a_month_is_unchanged(name):
    assert f"\n{name}," in as_csv([Total({"queue": name}, Hours())], ["queue"])


@pytest.mark.parametrize(
    "name", ["=1+1", "+x", "-x", "@x", "\tx", "007", "1e5", "true", "sep-1", "march-1-2026"]
)
def test_a_name_stays_text_in_a_spreadsheet(name):
    total = Total({"model": name, "queue": 'marketing,"b"', "day": "2026-03-01"}, Hours(1e-6))
    (row,) = csv.DictReader(io.StringIO(as_csv([total], list(total.group))))
    assert list(row.values())[:4] == [f"'{name}", 'marketing,"b"', "2026-03-01", "0.000001"]
