"""Starts a stdio MCP server whose pipes pass through the recorder. Run as a script.

Usage: mcp_launcher.py SOCKET SERVER_INDEX COMMAND [ARGUMENT...]

It sends its stdin and stdout to the recorder and then executes the server, which thus remains the
agent's direct child, with the environment, signals and exit status that the agent expects.
"""

import os
import signal
import socket
import sys


def main() -> None:
    socket_path, server_index, *command = sys.argv[1:]
    (server_input, to_server), (from_server, server_output) = os.pipe(), os.pipe()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(socket_path)
        socket.send_fds(connection, [server_index.encode()], [0, to_server, from_server, 1])
        connection.recv(1)  # On macOS, descriptors in transit must stay open.
    os.dup2(server_input, 0)
    os.dup2(server_output, 1)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")


if __name__ == "__main__":
    main()
