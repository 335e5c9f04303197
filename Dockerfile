# Any image with a shell, pip, and Python 3.11 or newer as `python3`. Pin it by digest for a repeatable build.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY operator/changeover operator/changeover
RUN python3 -m venv --without-pip /opt/changeover \
    && python3 -m pip --python /opt/changeover/bin/python install \
        --no-cache-dir --no-compile --constraint constraints.txt .
# A read-only root cannot cache bytecode. Importing compiles only what runs, a small part of the Kubernetes client.
RUN /opt/changeover/bin/python -c "import changeover.cli.main, changeover.runtime.process"

FROM ${BASE}
LABEL org.opencontainers.image.title="Changeover" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/changeover /opt/changeover
ENV PATH=/opt/changeover/bin:$PATH
# Numeric, so that the kubelet can verify runAsNonRoot. Any other UID works too.
USER 65532:65532
ENTRYPOINT ["changeover"]
CMD ["run"]
