# A published MCP server, in an environment of its own because it is built on another release of the SDK.
mcp_prefix="${TOOLS:-/var/cache/orchestra-ci}/mcp-servers"
UV_TOOL_DIR="$mcp_prefix/environments" UV_TOOL_BIN_DIR="$mcp_prefix/bin" \
    uv tool install --quiet --compile-bytecode mcp-server-time
export PATH="$PATH:$mcp_prefix/bin"
