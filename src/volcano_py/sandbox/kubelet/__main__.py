import sys

import uvloop

from volcano_py.operator.logs import configure_logs
from volcano_py.sandbox.kubelet.kubelets import run_kubelets
from volcano_py.sandbox.kubelet.script import Pace

configure_logs("text", "info")
kubeconfig, *seconds = sys.argv[1:]
uvloop.run(run_kubelets(kubeconfig, Pace(*map(float, seconds))))
