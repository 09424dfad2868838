# Real test runners for the proof's tests: Go, Cargo, Jest, Ruby's and Elixir's, with just and Java's keytool.
# Django comes with the dev dependencies.
TOOLS="${TOOLS:-/var/cache/orchestra-ci}"
export PATH="$PATH:$HOME/.cargo/bin:$TOOLS/go/bin:$TOOLS/jest/bin:$TOOLS/just/bin"

command -v go >/dev/null || micromamba create -y -q -p "$TOOLS/go" -c conda-forge go-nocgo
# The first test would otherwise spend its time compiling the standard library.
export GOCACHE="$TOOLS/go-cache"
go build testing testing/internal/testdeps
command -v cargo >/dev/null || apt-get install -y -qq --no-install-recommends cargo
command -v node >/dev/null || apt-get install -y -qq --no-install-recommends nodejs
command -v rspec >/dev/null || apt-get install -y -qq --no-install-recommends ruby ruby-minitest ruby-rspec
command -v mix >/dev/null || apt-get install -y -qq --no-install-recommends elixir
command -v keytool >/dev/null || apt-get install -y -qq --no-install-recommends default-jre-headless
command -v just >/dev/null || micromamba create -y -q -p "$TOOLS/just" -c conda-forge just

# Debian's Jest cannot be installed beside another vendor's Node, so it is unpacked into a folder of its own.
[ -x "$TOOLS/jest/bin/jest" ] || (
    set -e
    mkdir -p "$TOOLS/jest/packages/partial" "$TOOLS/jest/bin"
    cd "$TOOLS/jest"
    apt-get install -y -qq --download-only --no-install-recommends -o Dir::State::status=/dev/null \
        -o Dir::Cache::archives="$PWD/packages" -o Dir::Cache::pkgcache= -o Debug::NoLocking=1 jest >/dev/null
    for package in packages/node-*.deb packages/libjs-*.deb packages/jest_*.deb; do
        dpkg -x "$package" root
    done
    rm -r packages
    ln -sfn nodejs root/usr/share/node_modules
    # It looks for its modules under two settings that only Debian's Node has.
    cat >debian.js <<SCRIPT
const variables = { ...process.config.variables, node_prefix: "$PWD/root/usr", node_relative_path: "share/nodejs" };
Object.defineProperty(process, "config", { value: { ...process.config, variables } });
SCRIPT
    cat >bin/jest <<SCRIPT
#!/bin/sh
export NODE_PATH="$PWD/root/usr/share/nodejs"
exec node --require "$PWD/debian.js" "\$NODE_PATH/jest/bin/jest.js" "\$@"
SCRIPT
    chmod +x bin/jest
)
