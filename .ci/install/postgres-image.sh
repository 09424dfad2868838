# A PostgreSQL sidecar from Debian's packages, so that no image registry is needed. Like the official image, it
# starts as root, reads the POSTGRES_ variables, prepares its data and then becomes the postgres user.
make_test_postgres_image() (
    set -eu
    context=$(mktemp -d)
    trap 'rm -rf "$context"' EXIT
    cat >"$context/start" <<'START'
#!/bin/sh
set -eu
if [ "$(id -u)" = 0 ]; then
    install -d -o postgres -g postgres -m 700 "$PGDATA"
    exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
fi
user=${POSTGRES_USER:-postgres}
database=${POSTGRES_DB:-$user}
echo "${POSTGRES_PASSWORD:?}" >/tmp/password
initdb --no-sync --encoding=UTF8 --auth-host=scram-sha-256 --username="$user" --pwfile=/tmp/password
[ "$database" = postgres ] || echo "CREATE DATABASE \"$database\"" | postgres --single -F postgres
exec "$@"
START
    chmod +x "$context/start"
    cat >"$context/Dockerfile" <<'RECIPE'
FROM orchestra-test-base:bookworm
RUN mkdir -p /etc/postgresql-common && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && apt-get -qq -o Acquire::Languages=none update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends postgresql-15 \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/usr/lib/postgresql/15/bin:/usr/sbin:/usr/bin:/sbin:/bin PGDATA=/var/lib/postgresql/data
COPY start /usr/local/bin/start
ENTRYPOINT ["/usr/local/bin/start"]
CMD ["postgres", "-F"]
RECIPE
    DOCKER_BUILDKIT=0 docker build --quiet --force-rm --tag "$1" "$context" >/dev/null
)

if ! docker image inspect orchestra-test/postgres:15 >/dev/null 2>&1; then
    make_test_postgres_image orchestra-test/postgres:15
fi
