# Debian's Chromium, for the web page's tests and for `browser` in bubblewrap.
command -v chromium >/dev/null ||
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-liberation
