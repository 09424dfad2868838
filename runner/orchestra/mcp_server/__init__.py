"""`orchestra mcp`: all of Orchestra as an MCP server."""
