"""An MCP server on the official package. With `http`, it prints its port and serves there."""

import os
import socket
import sys


def main():
    from mcp.server.mcpserver import Context, Image, MCPServer

    server = MCPServer("sums", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds two
        numbers."""
        return a + b

    @server.tool(name="where am I", structured_output=False)
    def get_location():
        location = f"{os.path.basename(os.getcwd())} {os.environ.get('GREETING')}"
        return [location, Image(data=b"x", format="png")]

    @server.tool()
    def header(name: str, context: Context) -> str:
        return context.request_context.request.headers[name]

    if sys.argv[1:] != ["http"]:
        server.run()
        return
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
