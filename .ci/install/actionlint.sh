# actionlint checks the workflows that Orchestra writes and documents.
actionlint_prefix="${TOOLS:-/var/cache/orchestra-ci}/actionlint"
[ -x "$actionlint_prefix/bin/actionlint" ] || micromamba create --yes --quiet --prefix "$actionlint_prefix" --channel conda-forge actionlint
export PATH="$actionlint_prefix/bin:$PATH"
