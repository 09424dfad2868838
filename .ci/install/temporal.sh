# A real Temporal server for the fleet's tests.
temporal_prefix="${TOOLS:-/var/cache/orchestra-ci}/temporal"
[ -x "$temporal_prefix/bin/temporal" ] || micromamba create --yes --quiet --prefix "$temporal_prefix" --channel conda-forge temporalio-cli
export PATH="$temporal_prefix/bin:$PATH"
