# From the repository's root:  docker build -f deploy/Dockerfile --target writer .
# It keeps to the syntax that Docker's classic builder and buildah know too.
ARG BASE=python:3.13.18-slim-trixie

FROM ${BASE} AS builder
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
RUN python -m venv /tools && python -m venv --without-pip /opt/headrace
COPY deploy/locks /locks

FROM builder AS wheel
RUN /tools/bin/pip install --constraint /locks/dev.txt hatchling
WORKDIR /source
COPY pyproject.toml README.md ./
COPY shared shared
COPY services services
RUN /tools/bin/pip wheel --no-deps --no-build-isolation --wheel-dir /wheel .

# Dependencies go in before our own code, so that a change to the code leaves their layer cached.
FROM builder AS writer-packages
RUN /tools/bin/pip --python /opt/headrace install --no-deps --requirement /locks/writer.txt
COPY --from=wheel /wheel /wheel
RUN /tools/bin/pip --python /opt/headrace install --no-deps /wheel/*.whl

FROM builder AS harvester-packages
RUN /tools/bin/pip --python /opt/headrace install --no-deps --requirement /locks/harvester.txt
COPY --from=wheel /wheel /wheel
RUN /tools/bin/pip --python /opt/headrace install --no-deps /wheel/*.whl

FROM builder AS enricher-packages
RUN /tools/bin/pip --python /opt/headrace install --no-deps --requirement /locks/enricher.txt
COPY --from=wheel /wheel /wheel
RUN /tools/bin/pip --python /opt/headrace install --no-deps /wheel/*.whl

FROM builder AS samples-packages
RUN /tools/bin/pip --python /opt/headrace install --constraint /locks/dev.txt click orjson

FROM ${BASE} AS runtime
RUN groupadd --gid 10001 headrace && useradd --uid 10001 --gid 10001 --create-home headrace
COPY deploy/healthcheck.sh /usr/local/bin/healthcheck
RUN chmod 755 /usr/local/bin/healthcheck
ENV PATH=/opt/headrace/bin:$PATH

# Compose's SFTP hosts and sample traffic. A new volume takes its owner from the folder under it.
FROM runtime AS samples
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && install -d -o headrace -g headrace /keys/client /keys/hosts /logs
COPY --from=samples-packages /opt/headrace /opt/headrace
COPY --chown=headrace deploy/sandbox/headrace_sandbox /samples/headrace_sandbox
COPY --chown=headrace deploy/compose/make-keys.sh deploy/compose/sshd_config /samples/
WORKDIR /samples
USER 10001:10001
ENTRYPOINT ["python", "-m", "headrace_sandbox", "traffic"]

FROM runtime AS harvester
COPY --from=harvester-packages /opt/headrace /opt/headrace
ENV HARVESTER_HTTP_HOST=0.0.0.0
USER 10001:10001
EXPOSE 9472
HEALTHCHECK --interval=10s --start-period=30s CMD healthcheck "${HARVESTER_HTTP_PORT:-9472}" /healthz
ENTRYPOINT ["headrace-harvester"]
CMD ["run"]

FROM runtime AS enricher
COPY --from=enricher-packages /opt/headrace /opt/headrace
ENV ENRICHER_HTTP_HOST=0.0.0.0
USER 10001:10001
EXPOSE 9473
HEALTHCHECK --interval=10s --start-period=30s CMD healthcheck "${ENRICHER_HTTP_PORT:-9473}" /healthz
ENTRYPOINT ["headrace-enricher"]
CMD ["run"]

FROM runtime AS writer
RUN install -d -o headrace -g headrace /var/lib/headrace
COPY --from=writer-packages /opt/headrace /opt/headrace
# The spool's default folder is $XDG_STATE_HOME/headrace.
ENV WRITER_HTTP_HOST=0.0.0.0 XDG_STATE_HOME=/var/lib
USER 10001:10001
VOLUME /var/lib/headrace
EXPOSE 9471
HEALTHCHECK --interval=10s --start-period=30s CMD healthcheck "${WRITER_HTTP_PORT:-9471}" /healthz
ENTRYPOINT ["headrace-writer"]
CMD ["run"]
