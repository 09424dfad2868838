# A real PostgreSQL with pgvector, for the document index. The tests start their own server.
export ORCHESTRA_TEST_POSTGRES="${TOOLS:-/var/cache/orchestra-ci}/pgvector"
[ -x "$ORCHESTRA_TEST_POSTGRES/bin/postgres" ] ||
    micromamba create -y -q -p "$ORCHESTRA_TEST_POSTGRES" -c conda-forge postgresql pgvector
