# A real Gitea server for the forge tests. Only the program goes on PATH: its package brings a Git of its own.
gitea_prefix="${TOOLS:-/var/cache/orchestra-ci}/gitea"
[ -x "$gitea_prefix/bin/gitea" ] || micromamba create --yes --quiet --prefix "$gitea_prefix" --channel conda-forge gitea
mkdir -p "$gitea_prefix/exported"
ln -sf ../bin/gitea "$gitea_prefix/exported/gitea"
export PATH="$gitea_prefix/exported:$PATH"
