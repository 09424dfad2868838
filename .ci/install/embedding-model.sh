# Each test has a home of its own, so the embedding model is kept where all of them find it.
export FASTEMBED_CACHE_PATH="${TOOLS:-/var/cache/orchestra-ci}/embedding-models"
