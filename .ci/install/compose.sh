# Compose, which checks the fleet's Compose file.
compose_prefix="${TOOLS:-/var/cache/orchestra-ci}/compose"
[ -x "$compose_prefix/bin/docker-compose" ] || micromamba create --yes --quiet --prefix "$compose_prefix" --channel conda-forge docker-compose
export PATH="$compose_prefix/bin:$PATH"
