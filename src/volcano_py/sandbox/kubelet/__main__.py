import sys

import uvloop

from volcano_py.operator.logs import configure_logs
from volcano_py.sandbox.kubelet.kubelets import run_kubelets

configure_logs("text", "info")
uvloop.run(run_kubelets(kubeconfig=sys.argv[1]))
