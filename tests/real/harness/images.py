"""The images that the suite runs, and how to build them with neither an engine nor a registry."""

import hashlib
import os
import shutil
import ssl
import subprocess
from pathlib import Path

PROJECT = Path(__file__).parents[3]
FRAMEWORKS_CONTEXT = PROJECT / "tests" / "real"

# All are tagged, since a kubelet always pulls an image that is not.
FRAMEWORKS = "localhost/frameworks:e2e"
BUSYBOX = "docker.io/library/busybox:1.36.1"
PAUSE = "localhost/pause:e2e"

_DEBIAN = "localhost/debian:bookworm"
_DEBIAN_RECIPE = """
FROM scratch
COPY root /
COPY trusted.pem /etc/trusted.pem
ENV PIP_CERT=/etc/trusted.pem PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
RUN echo force-unsafe-io > /etc/dpkg/dpkg.cfg.d/no-sync && apt-get clean
"""
_BUSYBOX_RECIPE = f"""
FROM {_DEBIAN} AS debian
RUN mkdir -p /out/bin /out/tmp && cp /bin/busybox /out/bin
RUN chroot /out /bin/busybox --install /bin
FROM scratch
COPY --from=debian /out /
ENV PATH=/bin
"""
_PAUSE_RECIPE = _BUSYBOX_RECIPE + 'ENTRYPOINT ["sleep", "infinity"]\n'


class Buildah:
    """Builds image archives on a Debian that debootstrap makes, and caches them in `folder`."""

    def __init__(self, folder):
        self._folder = folder
        for name in ("var-lib", "tmp"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        # Or buildah leaves a lock file in /etc/cni.
        self._config = folder / "containers.conf"
        self._config.write_text(f'[network]\nnetwork_config_dir = "{folder / "tmp"}"\n')

    def archives(self, product):
        """Give the archive of each image, by its name. `product` is built anew from the source."""
        self._debian()
        recipes = {
            PAUSE: _PAUSE_RECIPE,
            BUSYBOX: _BUSYBOX_RECIPE,
            FRAMEWORKS: (FRAMEWORKS_CONTEXT / "Dockerfile").read_text(),
        }
        archives = {name: self._cached(name, recipe) for name, recipe in recipes.items()}
        archives[product] = self._folder / "product.tar"
        self._build(product, PROJECT, "--layers")
        self._save(product, archives[product])
        self._buildah("rmi", "--prune")
        return archives

    def _debian(self):
        built = self._folder / "debian.built"
        if built.exists() and built.read_text() == _DEBIAN_RECIPE:
            return
        context = self._context(_DEBIAN_RECIPE)
        packages = "--include=python3,python3-venv,ca-certificates,busybox-static"
        self._run("debootstrap", "--variant=minbase", packages, "bookworm", context / "root")
        # pip in the image must trust what this machine trusts, such as a company's proxy.
        trusted = ssl.get_default_verify_paths().cafile
        shutil.copy(
            trusted or context / "root/etc/ssl/certs/ca-certificates.crt", context / "trusted.pem"
        )
        self._build(_DEBIAN, context)
        shutil.rmtree(context)
        built.write_text(_DEBIAN_RECIPE)

    def _cached(self, name, recipe):
        digest = hashlib.sha256((_DEBIAN_RECIPE + name + recipe).encode()).hexdigest()
        archive = self._folder / f"{digest[:12]}.tar"
        if not archive.exists():
            self._build(name, self._context(recipe))
            self._save(name, archive)
        return archive

    def _context(self, recipe):
        context = self._folder / "context"
        shutil.rmtree(context, ignore_errors=True)
        context.mkdir()
        (context / "Dockerfile").write_text(recipe)
        return context

    def _build(self, name, context, *flags):
        flags += ("--isolation=chroot", "--pull-never", f"--build-arg=BASE_IMAGE={_DEBIAN}")
        self._buildah("build", *flags, f"--tag={name}", context)

    def _save(self, name, archive):
        partial = self._folder / "partial.tar"
        partial.unlink(missing_ok=True)
        self._buildah("push", "--quiet", name, f"docker-archive:{partial}:{name}")
        partial.replace(archive)

    def _buildah(self, *arguments):
        store = (f"--root={self._folder / 'store'}", f"--runroot={self._folder / 'run'}")
        # buildah keeps a cache in /var/lib, whichever store it is given.
        own_var_lib = ("sh", "-c", 'mount --bind "$0" /var/lib && exec "$@"')
        command = ("buildah", "--storage-driver=overlay", *store, *arguments)
        self._run(*own_var_lib, self._folder / "var-lib", *command)

    def _run(self, *command):
        """Run in mount and PID namespaces of its own, so that no mount or process is left."""
        private = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
        settings = {"TMPDIR": str(self._folder / "tmp"), "CONTAINERS_CONF": str(self._config)}
        subprocess.run([*private, *command], env=os.environ | settings, check=True)
