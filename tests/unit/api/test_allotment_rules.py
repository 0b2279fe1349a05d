import pytest

from tests.allotment_cases import CASES
from volcano_py.api.queue import Allotment


@pytest.mark.parametrize(("fields", "fault"), CASES)
def test_guarantee_deserved_and_capability_must_rise_in_that_order(fields, fault):
    found = list(Allotment.model_validate(fields).contradictions())
    assert [fault in text for text in found] == ([True] if fault else [])
