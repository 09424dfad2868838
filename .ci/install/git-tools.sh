# Git LFS, and ssh-keygen for signing commits.
if ! command -v git-lfs >/dev/null || ! command -v ssh-keygen >/dev/null; then
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends git-lfs openssh-client
fi
