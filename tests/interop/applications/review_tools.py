"""The review bot's MCP server, on the official MCP SDK. As a script it serves stdio."""

import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import MCPServer


def create_server(comments_path):
    class ReviewServer(MCPServer):
        async def list_tools(self):
            Path(f"{comments_path}.ready").touch()
            return await super().list_tools()

    server = ReviewServer("review", log_level="ERROR")

    @server.tool()
    def post_comment(body: str) -> str:
        """Post a review comment."""
        with open(comments_path, "a") as file:
            file.write(body + "\n")
        return f"posted comment {len(Path(comments_path).read_text().splitlines())}"

    return server


def open_session(client, comments_path):
    """Return a session with the stdio server, once its tools are listed. Codex does not wait."""
    server = {"name": "review", "command": sys.executable, "args": [__file__, str(comments_path)]}
    session = client.new_session(cwd=comments_path.parent, mcp_servers=[server])
    deadline = time.monotonic() + 100
    while not Path(f"{comments_path}.ready").exists():
        assert time.monotonic() < deadline, "the MCP server was not started"
        time.sleep(0.05)
    return session


@contextmanager
def serve_http(comments_path):
    """Yield the configuration of the server, which listens on a free port."""
    application = create_server(comments_path).streamable_http_app()
    config = uvicorn.Config(application, log_level="critical", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        try:
            yield {"type": "http", "name": "review", "url": url}
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    create_server(sys.argv[1]).run()
