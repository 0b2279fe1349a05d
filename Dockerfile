# Any base with Python 3.11 or newer as python3, and its venv module.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/volcano-py
WORKDIR /source
COPY requirements.lock ./
# rattler only installs the sandbox, and no pod runs NumPy's own tests.
RUN sed -i /^py-rattler=/d requirements.lock \
    && /opt/volcano-py/bin/pip install --no-cache-dir --no-deps --only-binary :all: -r requirements.lock \
    && find /opt/volcano-py/lib/*/site-packages/numpy -type d -name tests -prune -exec rm -r {} +
COPY pyproject.toml README.md ./
COPY src src
RUN /opt/volcano-py/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE_IMAGE}
COPY --from=build /opt/volcano-py /opt/volcano-py
ENV PATH=/opt/volcano-py/bin:/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["volcano-py"]
CMD ["run"]
