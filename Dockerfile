ARG BASE=python:3.14-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir "uv==0.14.*"
WORKDIR /source
COPY . .
# Omit the cvxpy solvers that are never called, and the dependencies' test suites.
RUN UV_PROJECT_ENVIRONMENT=/opt/venv /opt/uv/bin/uv sync --locked --no-dev --group image --no-editable --no-cache \
    --compile-bytecode --no-managed-python --no-install-package scs --no-install-package osqp \
    && find /opt/venv -type d -name tests -prune -exec rm -r {} +
# Fill numba's cache, so that a container with a writable root filesystem does not compile the learners.
RUN /opt/venv/bin/reward-designer simulate examples/grid.json --reward own=own --runs 2

FROM ${BASE}
RUN useradd --uid 10001 designer && install -d -m 1777 /data
COPY --from=build --chown=designer /opt/venv /opt/venv
# The server listens on all interfaces of the container; `docker run -p` controls access.
# It writes only to /data, under any uid.
ENV PATH=/opt/venv/bin:$PATH REWARD_DESIGNER_HOST=0.0.0.0 REWARD_DESIGNER_PORT=8000 REWARD_DESIGNER_DATA_DIR=/data \
    HOME=/data TMPDIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
# The empty ProxyHandler makes the check ignore HTTP_PROXY.
HEALTHCHECK --interval=15s --timeout=3s --start-period=60s \
    CMD python3 -c "import os, urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:%s/healthz' % os.environ['REWARD_DESIGNER_PORT'])"
ENTRYPOINT ["dumb-init", "--single-child", "reward-designer"]
CMD ["serve"]
