"""`volcano-py dashboard` as a child of the sandbox."""

import itertools
import re
import sys
from pathlib import Path

from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.process import LOOPBACK, Process, free_port

_numbers = itertools.count(1)


class DashboardProcess(Process):
    def __init__(self, sandbox: Sandbox, *flags: str, kubeconfig: Path | None = None) -> None:
        self.port = free_port()
        super().__init__(
            [
                *(sys.executable, "-m", "volcano_py", "dashboard"),
                f"--kubeconfig={kubeconfig or sandbox.kubeconfig}",
                f"--listen-address={LOOPBACK}:{self.port}",
                *flags,
            ],
            sandbox.folder / f"dashboard-{next(_numbers)}.log",
            ready=lambda: bool(self.address),
        )
        sandbox.adopt(self)

    @property
    def address(self) -> str:
        """With its key, as it printed it. Empty until it listens."""
        found = re.search(r"The dashboard is at (\S+)\n", self.log)
        return found[1] if found else ""
