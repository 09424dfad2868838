# The default sandbox image. The base brings compilers and common headers, so that dependencies without a
# wheel still install. The everyday programs that tests assume are added where it lacks them.
# ORCHESTRA_BASE_IMAGE replaces it where it cannot be pulled.
ARG BASE_IMAGE=python:3.12-bookworm
FROM ${BASE_IMAGE}
USER root

# The pattern lets the host's certificate bundle be absent. Orchestra completes a base that has no apt itself.
COPY Dockerfile host-ca.pe[m] /tmp/orchestra/
RUN set -e; missing=""; \
    command -v git >/dev/null || missing="$missing git ca-certificates"; \
    for need in rg:ripgrep less:less file:file patch:patch ps:procps curl:curl unzip:unzip xz:xz-utils make:make \
            pkg-config:pkg-config "cc:gcc libc6-dev" c++:g++ python3-config:python3-dev; do \
        command -v "${need%%:*}" >/dev/null || missing="$missing ${need#*:}"; \
    done; \
    python3 -c "import ensurepip" 2>/dev/null || missing="$missing python3 python3-venv"; \
    if [ -n "$missing" ] && command -v apt-get >/dev/null; then \
        apt="apt-get -q -o Acquire::Languages=none"; \
        if [ -s /tmp/orchestra/host-ca.pem ]; then apt="$apt -o Acquire::https::CaInfo=/tmp/orchestra/host-ca.pem"; fi; \
        $apt update; \
        DEBIAN_FRONTEND=noninteractive $apt install -y --no-install-recommends $missing; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    rm -rf /tmp/orchestra
