#!/bin/sh
# Stands first on a sandbox's PATH under the names of the package managers. It sends what they install to the
# sandbox's home, and fetches a manager that the image lacks when it is first used.
name=${0##*/}
own=$HOME/.orchestra
venv=$HOME/.venv

# Sets `found` to the program that this file hides.
next_on_path() {
    old_ifs=$IFS IFS=:
    for folder in $PATH; do
        found=$folder/$1
        if [ "$folder" != "$own/bin" ] && [ -f "$found" ] && [ -x "$found" ]; then IFS=$old_ifs && return 0; fi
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
    "$venv/bin/python" "$own/make_venv.py" "$own/tools/$name" isolated &&
        run_pip "$own/tools/$name/bin/python" install --quiet --no-compile "$name" >&2 || exit
}

npm_tool() {
    next_on_path "$1" 2>/dev/null && return
    found=$own/tools/$1/bin/$1
    [ -x "$found" ] || npm install --global --silent --prefix "$own/tools/$1" "$2" >&2 ||
        { echo "Could not install $2 from the npm registry." >&2 && exit 1; }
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
            *"-m pip "* | *"-mpip "* | *"-m ensurepip "* | *"setup.py "*) use_venv && found=$venv/bin/python ;;
            *) next_on_path python3 || exit ;;
        esac ;;
    pip | pip3)
        use_venv
        run_pip "$venv/bin/python" "$@"
        exit ;;
    uv | poetry | pipenv)
        use_venv
        export UV_PROJECT_ENVIRONMENT="${UV_PROJECT_ENVIRONMENT:-$venv}"
        python_tool ;;
    corepack)
        npm_tool corepack corepack
        # pnpm and yarn go through Corepack already, and the image's folders are not this user's to change.
        if [ "${1-}" = enable ]; then exit 0; fi ;;
    pnpm | yarn)
        if is_pinned; then exec corepack "$name" "$@"; fi
        npm_tool "$name" "$name" ;;
esac
exec "$found" "$@"
