# The image that tests run in. It is built from apt's own mirror, so that no image registry is needed.
make_test_base_image() (
    set -eu
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    command -v debootstrap >/dev/null ||
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends debootstrap
    root=$(mktemp -d)
    trap 'rm -rf --one-file-system "$root"' EXIT
    chmod 755 "$root"
    # Where apt has no Debian mirror, debootstrap picks its own.
    debootstrap --variant=minbase --include=git,python3,python3-venv,ca-certificates,ripgrep \
        bookworm "$root" ${mirror:+"$mirror"} >/dev/null
    # Some storage drivers compare every file of an image at each commit, so what no test reads is left out.
    rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/usr/share/{doc,locale}/* "$root"/usr/share/man/*/*
    tar -C "$root" -c . | docker import - "$1"
)

if ! docker image inspect orchestra-test-base:bookworm >/dev/null 2>&1; then
    make_test_base_image orchestra-test-base:bookworm
fi
