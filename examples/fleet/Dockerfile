# A worker. The base needs Git, and Python 3.11 or newer.
ARG BASE_IMAGE=python:3.12-bookworm
FROM ${BASE_IMAGE}

COPY pyproject.toml README.md LICENSE Dockerfile /source/
COPY runner /source/runner
COPY sandbox /source/sandbox
RUN python3 -m venv /opt/orchestra && /opt/orchestra/bin/pip install --no-cache-dir '/source[fleet]'

ENV PATH=/opt/orchestra/bin:$PATH ORCHESTRA_HOME=/orchestra
CMD ["orchestra", "worker"]
