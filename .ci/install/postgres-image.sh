# A PostgreSQL sidecar from Debian's packages, so that no image registry is needed. Like the official image, it
# starts as root, reads the POSTGRES_ variables, prepares its data and then becomes the postgres user.
make_test_postgres_image() (
    set -eu
    context=$(mktemp -d)
    trap '[ ! -s "$context/container" ] || docker rm --force "$(cat "$context/container")" >/dev/null; rm -rf "$context"' EXIT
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
    # One commit, where a Dockerfile would make five: some storage drivers compare every file at each.
    docker run --interactive --cidfile "$context/container" orchestra-test-base:bookworm sh -ec '
        install -m 755 /dev/stdin /usr/local/bin/start
        mkdir -p /etc/postgresql-common
        echo "create_main_cluster = false" >/etc/postgresql-common/createcluster.conf
        apt-get -qq -o Acquire::Languages=none update
        DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends postgresql-15
        rm -rf /var/lib/apt/lists/*' <"$context/start" >/dev/null
    docker commit \
        --change 'ENV PATH=/usr/lib/postgresql/15/bin:/usr/sbin:/usr/bin:/sbin:/bin PGDATA=/var/lib/postgresql/data' \
        --change 'ENTRYPOINT ["/usr/local/bin/start"]' --change 'CMD ["postgres", "-F"]' \
        "$(cat "$context/container")" "$1" >/dev/null
)

if ! docker image inspect orchestra-test/postgres:15 >/dev/null 2>&1; then
    make_test_postgres_image orchestra-test/postgres:15
fi
