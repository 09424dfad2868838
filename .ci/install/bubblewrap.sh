# bubblewrap, and a Python outside any home folder for its guest.
if ! command -v bwrap >/dev/null || [ ! -x /usr/bin/python3 ]; then
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends bubblewrap python3
fi
