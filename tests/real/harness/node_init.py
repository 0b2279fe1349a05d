"""`node_init.py FOLDER HIERARCHY...` is a node's first process. It hides the machine from the node.

Each HIERARCHY names the controllers of a v1 cgroup tree; a single empty one means v2.
When this process ends, the kernel ends the node's other processes and drops its mounts and links.
"""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

CPUS = 8
"""What a node reports, so that the chart and the examples fit on a small machine."""

# The kubelet insists on these machine-wide values. It reads them from plain files instead.
_KERNEL_SETTINGS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def mount(*arguments):
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def mount_empty(path):
    mount("--types=tmpfs", "--options=mode=755", "tmpfs", path)


def mount_sys(hierarchies):
    """Show only this node's links and cgroups."""
    subprocess.run(["umount", "--no-mtab", "--lazy", "/sys"], check=True)
    mount("--types=sysfs", "--read-only", "sysfs", "/sys")
    cgroups = Path("/sys/fs/cgroup")
    if hierarchies == [""]:
        mount("--types=cgroup2", "cgroup2", cgroups)
        return
    mount_empty(cgroups)
    for controllers in hierarchies:
        folder = cgroups / controllers.removeprefix("name=")
        folder.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        mount("--types=cgroup", f"--options={options}", "cgroup", folder)
        if "," in controllers:
            for name in controllers.split(","):
                (cgroups / name).symlink_to(folder.name)


def report_more_cpus():
    """The folders stay empty: given a topology, the kubelet would put these CPUs in a cpuset."""
    system = Path("/sys/devices/system")
    if (system / "node").exists():
        mount_empty(system / "node")
    mount_empty(system / "cpu")
    (system / "cpu" / "online").write_text(f"0-{CPUS - 1}\n")
    for number in range(CPUS):
        (system / "cpu" / f"cpu{number}").mkdir()


def protect_kernel():
    """Leave only the settings of this network namespace writable."""
    for path in ("/proc/sys", "/proc/sys/net"):
        mount("--bind", path, path)
    mount("--options=remount,bind,ro", "/proc/sys")
    for name, value in _KERNEL_SETTINGS.items():
        mask = Path("/run", Path(name).name)
        mask.write_text(f"{value}\n")
        mount("--bind", mask, f"/proc/sys/{name}")
    mount("--bind", "/dev/null", "/dev/kmsg")


def main(folder, hierarchies):
    if os.getpid() != 1:
        sys.exit("this changes mounts, so it runs only as the first process of new namespaces")
    socket.sethostname(folder.name)
    mount_empty("/run")
    for name in ("lib", "log"):
        mount("--bind", folder / name, f"/var/{name}")
    mount_sys(hierarchies)
    report_more_cpus()
    protect_kernel()
    # The kubelet needs shared mounts. unshare has cut them off from the machine's already.
    mount("--make-rshared", "/")

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the node's orphans.
    print("ready", flush=True)
    while True:
        signal.pause()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
