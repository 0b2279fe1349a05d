"""One operator for all tests of a module, since its start takes longer than most of them.

Import both fixtures, in place of the `operator` that is started anew for each test.
"""

import pytest

from tests.e2e.harness.accounts import HOW_TO_GRANT
from tests.e2e.harness.cleanup import Cleanup
from tests.e2e.harness.cluster import Cluster
from tests.e2e.harness.operator import Operator

_SHOWN_LOG_LINES = 80


@pytest.fixture(scope="module")
def shared_operator(sandbox, stored_kinds, accounts):
    cleanup = Cleanup(sandbox.api, stored_kinds)
    home = Cluster(sandbox)
    operator = Operator(home, accounts.token()).start()
    # Queues that came after a test's start would be removed at its end.
    operator.wait_for_standard_queues()
    yield operator
    operator.kill()
    cleanup.run()
    assert not operator.refusals(), HOW_TO_GRANT


@pytest.fixture
def operator(shared_operator):
    """Ready, even if the test before has killed it."""
    yield shared_operator.start()
    print(*shared_operator.log.splitlines()[-_SHOWN_LOG_LINES:], sep="\n")
