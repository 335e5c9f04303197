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
RUN /opt/changeover/bin/python -c "import changeover.cli.main as m, changeover.runtime.process, uvloop; m.build_app()"

FROM ${BASE}
LABEL org.opencontainers.image.title="Changeover" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/changeover /opt/changeover
# Helpers run this image too, and their scripts are written for busybox.
# The import compiles the standard library's share of their program, which starts while a member is down.
RUN set -e; \
    if ! command -v busybox && command -v apt-get; then \
        apt-get update; \
        apt-get install --yes --no-install-recommends busybox-static; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    if busybox=$(command -v busybox); then \
        "$busybox" mkdir /opt/busybox; \
        "$busybox" --install -s /opt/busybox; \
    else \
        echo "BASE has neither busybox nor apt-get. Helpers cannot run this image: set helperImage." >&2; \
    fi; \
    /opt/changeover/bin/python -c "import changeover.datatool.main, changeover.datatool.check as c; c.load_commands()"
ENV PATH=/opt/changeover/bin:/opt/busybox:$PATH
# Numeric, so that the kubelet can verify runAsNonRoot. Any other UID works too.
USER 65532:65532
ENTRYPOINT ["changeover"]
CMD ["run"]
