"""The MCP server. Nothing else imports `mcp`, which takes most of a second."""
