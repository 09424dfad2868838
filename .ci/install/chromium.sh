# Debian's Chromium, which Playwright drives in the web page's tests.
command -v chromium >/dev/null ||
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-liberation
