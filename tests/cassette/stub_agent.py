"""A stub agent that performs pickled actions from `builders`. It imports no project code."""

import os
import pickle
import sys


def change_file(path, content, executable, *_):
    if content is None:
        (os.rmdir if path.endswith("/") else os.unlink)(path)
        return
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    if not path.endswith("/"):
        with open(path, "wb") as file:
            file.write(content)
        os.chmod(path, 0o755 if executable else 0o644)


def write_output(data):
    size = write_size or len(data)
    for start in range(0, len(data), size):
        sys.stdout.buffer.write(data[start : start + size])
        sys.stdout.flush()


ACTIONS = {
    "read": sys.stdin.buffer.readline,
    "drain": sys.stdin.buffer.read,
    "write": write_output,
    "stderr": lambda text: os.write(2, text.encode()),
    "file": change_file,
    "close": lambda: os.close(1),
    "exit": lambda status: os._exit(status) if status >= 0 else os.kill(os.getpid(), -status),
}

with open(sys.argv[1], "rb") as script:
    actions, write_size = pickle.load(script)
for name, *arguments in actions:
    ACTIONS[name](*arguments)
