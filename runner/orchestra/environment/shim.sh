#!/bin/sh
# Stands first on a sandbox's PATH under the names of the package managers. It sends what they install to the
# sandbox's home, and fetches a manager that the image lacks when it is first used.
name=${0##*/}
# A project's tests may have changed HOME.
case $0 in */.orchestra/bin/*) home=${0%/.orchestra/bin/*} ;; *) home=$HOME ;; esac
own=$home/.orchestra
venv=$home/.venv

# Sets `found` to the program that this file hides.
next_on_path() {
    old_ifs=$IFS IFS=:
    for folder in $PATH; do
        found=$folder/$1
        # A link to this file, or an outer sandbox's copy of it, would call it again without end.
        if [ "$found" -ef "$0" ] || [ "$found" -ef "$folder/../shim.sh" ]; then continue; fi
        if [ -f "$found" ] && [ -x "$found" ]; then IFS=$old_ifs && return 0; fi
    done
    IFS=$old_ifs
    echo "$1: command not found" >&2
    return 127
}

use_venv() {
    if [ ! -f "$venv/pyvenv.cfg" ]; then
        next_on_path python3 && "$found" "$own/make_venv.py" "$venv" "$ORCHESTRA_PYTHON_PACKAGES" || exit
    fi
    export VIRTUAL_ENV="${VIRTUAL_ENV:-$venv}"
}

# Notes that this folder installs into the environment, and returns whether another one has too. A manager must
# then not remove what its own project does not list.
shares_venv() {
    here=./$(git rev-parse --show-prefix 2>/dev/null)
    grep -qsxF "$here" "$venv/projects" || printf '%s\n' "$here" >>"$venv/projects"
    grep -qvxF "$here" "$venv/projects"
}

# uv may have removed pip from the environment.
run_pip() {
    python=$1 && shift
    "$python" -c 'import pip' 2>/dev/null || "$python" -m ensurepip >/dev/null || exit
    "$python" -m pip "$@"
}

python_tool() {
    next_on_path "$name" 2>/dev/null && return
    found=$own/tools/$name/bin/$name
    [ -x "$found" ] && return
    # New releases of its own dependencies have broken PDM, and this extra pins them.
    if [ "$name" = pdm ]; then package='pdm[locked]'; else package=$name; fi
    "$venv/bin/python" "$own/make_venv.py" "$own/tools/$name" isolated &&
        run_pip "$own/tools/$name/bin/python" install --quiet --no-compile "$package" >&2 || exit
}

npm_tool() {
    next_on_path "$1" 2>/dev/null || fetch_from_npm "$@"
}

fetch_from_npm() {
    found=$own/tools/$2/bin/$1
    [ -x "$found" ] || npm install --global --silent --prefix "$own/tools/$2" "$2" >&2 ||
        { echo "Could not install $2 from the npm registry." >&2 && exit 1; }
}

# Sets `root` to the nearest folder that has this file, or else to the current one.
find_root() {
    root=$PWD
    while [ -n "$root" ] && [ ! -f "$root/$1" ]; do root=${root%/*}; done
    root=${root:-$PWD}
}

says() {
    grep -Eqs -e "$2" "$root/$1"
}

# Versions 9 to 11 share a lock file's format, but 10 skips the build scripts that the project has not approved,
# and 11 fails on them. So it is the oldest that understands the project's settings.
pnpm_major() {
    find_root pnpm-lock.yaml
    lock=pnpm-lock.yaml format="lockfileVersion: *['\"]?"
    if says $lock "$format(5\.[0-3]|5[^.]*$)"; then echo 6
    elif says $lock "${format}5"; then echo 7
    elif says $lock "${format}6"; then echo 8
    elif says $lock "${format}[1-9][0-9]" || says package.json '"pnpm" *: *"[>=^~ ]*1[2-9]'; then echo latest
    elif says $lock '^---' || says package.json '"pnpm" *: *"[>=^~ ]*11'; then echo 11
    elif says package.json '"pnpm" *: *"[>=^~ ]*10'; then echo 10
    elif says pnpm-workspace.yaml '^allowBuilds:' && ! says package.json '"pnpm" *: *\{'; then echo 11
    elif says package.json '"(only|ignored)BuiltDependencies"' ||
        says $lock 'Checksum: sha256-|hash[:=] ?[0-9a-f]{64}' ||
        grep -Es '^[A-Za-z]+:' "$root/pnpm-workspace.yaml" | grep -Eqv '^(packages|catalogs?):'; then echo 10
    else echo 9
    fi
}

# Empty for Yarn 1, which also runs the copy that `yarnPath` names.
yarn_major() {
    find_root yarn.lock
    if says .yarnrc.yml '^yarnPath:' || ! says yarn.lock '^__metadata:'; then return; fi
    if says yarn.lock '^  version: 4[[:space:]]*$'; then echo 2
    elif says yarn.lock '^  version: [56][[:space:]]*$'; then echo 3
    else echo 4
    fi
}

is_pinned() {
    folder=$PWD
    while [ -n "$folder" ]; do
        grep -qs "\"packageManager\" *: *\"$name@" "$folder/package.json" && return 0
        folder=${folder%/*}
    done
    return 1
}

case $name in
    python | python3)
        case " $* " in
            *"-m pip install "*) use_venv && found=$venv/bin/python && shares_venv ;;
            *"-m pip "* | *"-mpip "* | *"-m ensurepip "* | *"setup.py "*) use_venv && found=$venv/bin/python ;;
            *) next_on_path python3 || exit ;;
        esac ;;
    pip | pip3)
        use_venv
        if [ "${1-}" = install ]; then shares_venv; fi
        run_pip "$venv/bin/python" "$@"
        exit ;;
    uv | poetry | pipenv | pdm | tox | nox | hatch | pre-commit)
        use_venv
        case "$name ${1-}" in
            "uv sync") if shares_venv; then shift && set -- sync --inexact "$@"; fi ;;
            "poetry sync") if shares_venv; then shift && set -- install "$@"; fi ;;
            "uv pip" | *" install" | *" sync") shares_venv ;;
        esac
        if [ "$name" = pdm ]; then
            # PDM reads none of pip's settings, and would note its choice of Python in the project.
            export PDM_PYTHON="${PDM_PYTHON:-$VIRTUAL_ENV/bin/python}"
            if [ -n "${PIP_INDEX_URL-}" ]; then export PDM_PYPI_URL="${PDM_PYPI_URL:-$PIP_INDEX_URL}"; fi
        fi
        if [ -n "${PIP_CERT-}" ]; then
            export SSL_CERT_FILE="${SSL_CERT_FILE:-$PIP_CERT}" REQUESTS_CA_BUNDLE="${REQUESTS_CA_BUNDLE:-$PIP_CERT}"
        fi
        export UV_PROJECT_ENVIRONMENT="${UV_PROJECT_ENVIRONMENT:-$venv}"
        python_tool ;;
    corepack)
        npm_tool corepack corepack
        # pnpm and yarn go through Corepack already, and the image's folders are not this user's to change.
        if [ "${1-}" = enable ]; then exit 0; fi ;;
    pnpm)
        if is_pinned; then exec corepack pnpm "$@"; fi
        npm_tool pnpm "pnpm@$(pnpm_major)" ;;
    yarn)
        if is_pinned; then exec corepack yarn "$@"; fi
        major=$(yarn_major)
        # Node's images come with Yarn 1, which would rewrite a later version's lock file.
        if [ -z "$major" ]; then npm_tool yarn yarn
        elif ! next_on_path yarn 2>/dev/null || "$found" --version 2>/dev/null | grep -q '^1\.'; then
            fetch_from_npm yarn "@yarnpkg/cli-dist@$major"
        fi ;;
esac
exec "$found" "$@"
