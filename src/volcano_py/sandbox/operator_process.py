"""`volcano-py run` as a child of the sandbox."""

import itertools
import sys
from http import HTTPStatus
from pathlib import Path

from volcano_py.sandbox.control_plane import Sandbox, fetch
from volcano_py.sandbox.process import LOOPBACK, Process, free_port

_numbers = itertools.count(1)


class OperatorProcess(Process):
    def __init__(self, sandbox: Sandbox, *flags: str, kubeconfig: Path | None = None) -> None:
        self.port = free_port()
        super().__init__(
            [
                *(sys.executable, "-m", "volcano_py", "run"),
                f"--kubeconfig={kubeconfig or sandbox.kubeconfig}",
                f"--listen-address={LOOPBACK}:{self.port}",
                *flags,
            ],
            sandbox.folder / f"volcano-py-{next(_numbers)}.log",
            ready=lambda: self.get("/readyz")[0] == HTTPStatus.OK,
        )
        sandbox.adopt(self)

    def get(self, path: str) -> tuple[int, str]:
        """Give a probe's status, 0 if it does not answer, and its text."""
        return fetch(self.port, path)
