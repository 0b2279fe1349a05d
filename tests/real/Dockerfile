# PyTorch, Open MPI, sshd and Ray in one image. It stands in for the images of examples/jobs.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates openmpi-bin openssh-client \
      openssh-server python3-torch python3-venv \
 && python3 -m venv --system-site-packages /usr/local \
 && pip install --no-cache-dir "ray[default]==2.49.0" "click<8.3" \
 && rm -rf /var/lib/apt/lists /var/cache/apt /usr/include /usr/lib/libtorch-test /usr/share/doc
ENV RAY_USAGE_STATS_ENABLED=0
