# One image for the controller and the agent. The build context is a folder with one wheel in it:
#   pip wheel --no-deps --wheel-dir dist . && podman build -f Containerfile -t hacontroller dist
# docs/kolla.md shows how to run it, with its health commands.
ARG BASE=debian:12-slim
FROM ${BASE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates ceph-common fence-agents ipmitool iputils-ping python3-libvirt python3-venv snmp \
    && rm -rf /var/lib/apt/lists/*

# The system's packages are visible for libvirt's sake. Every other library is our own copy.
RUN --mount=type=bind,target=/wheels \
    python3 -m venv --system-site-packages /opt/hacontroller \
    && /opt/hacontroller/bin/pip install --no-cache-dir --ignore-installed /wheels/hacontroller-*.whl \
    && ln -s /opt/hacontroller/bin/hacontroller /usr/local/bin/ \
    && useradd --uid 9717 --user-group --no-create-home --shell /usr/sbin/nologin hacontroller

USER 9717:9717
ENV PYTHONFAULTHANDLER=1
ENTRYPOINT ["hacontroller"]
CMD ["--help"]
