"""The command line, the MCP server, the hook, and rendering for them."""
