# Gives an image what it lacks.
#   layer.sh check PROGRAMS             exits 0 if it lacks nothing
#   layer.sh install PROGRAMS PACKAGES  adds it, as root
set -eu

with_installers="" # The programs that have one are put here.

has() {
    case $1 in
        python3) python3 -c 'import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 8))' 2>/dev/null ;;
        *) command -v "$1" >/dev/null ;;
    esac
}

packages_for() {
    case $manager:$1 in
        *:git) echo git ca-certificates ;;
        apt-get:python3) echo python3 python3-venv ;;
        # Each language's own cases are put here.
        *) echo "$1" ;;
    esac
}

# Prints the first of the names in `a|b` that apt knows, or else the last.
first_known() {
    for name in $(echo "$1" | tr '|' ' '); do
        if apt-cache show "$name" >/dev/null 2>&1; then break; fi
    done
    echo "$name"
}

missing=""
for program in $2; do
    has "$program" || missing="$missing $program"
done
if [ "$1" = check ]; then
    [ -z "$missing" ]
    exit
fi

for manager in apt-get apk dnf microdnf yum none; do
    if has $manager; then break; fi
done
bundle=/tmp/orchestra/host-ca.pem
export DEBIAN_FRONTEND=noninteractive SSL_CERT_FILE=$bundle
apt="apt-get -q -o Acquire::Languages=none -o Acquire::https::CaInfo=$bundle"
if [ $manager = apt-get ]; then $apt update; fi

add() {
    case $manager in
        apt-get) $apt install -y --no-install-recommends "$@" ;;
        apk) apk add --no-cache "$@" ;;
        none) echo "The image has none of apt, apk and dnf, so it cannot be given: $*" && false ;;
        *) $manager install -y --setopt=sslcacert=$bundle "$@" && $manager clean all ;;
    esac || exit 1
}

known_packages_for() {
    for package in $(packages_for "$1"); do
        case $package in *"|"*) first_known "$package" ;; *) echo "$package" ;; esac
    done
}

add_for() {
    add $(known_packages_for "$1")
}

# For a toolchain that some systems do not package. The image is still of use to the other projects, and to a
# setup that installs the toolchain itself.
left_out=""
add_if_packaged() {
    set -- "$1" $(known_packages_for "$1")
    if [ $manager != apt-get ] || apt-cache show "$2" >/dev/null 2>&1; then
        add_for "$1"
    else
        echo "The image's system has no package for $1, so it is left out." && left_out="$left_out $1"
    fi
}

# System packages come first, since an installer may need Python.
packages=$3
for program in $missing; do
    case " $with_installers " in
        *" $program "*) ;;
        *) packages="$packages $(known_packages_for "$program")" ;;
    esac
done
if [ -n "$packages" ]; then add $packages; fi
for program in $missing; do
    case $program in
        # Each language's own installers are put here.
        *) ;;
    esac
done
if [ $manager = apt-get ]; then rm -rf /var/lib/apt/lists/*; fi

for program in $missing; do
    case "$left_out " in *" $program "*) continue ;; esac
    has "$program" || { echo "The image's own packages give no usable $program (Python must be 3.8 or newer)." && exit 1; }
done
rm -rf /tmp/orchestra
