"""Import some modules once, then fork a process for each request: `fork_server.py SOCKET MODULE...`

Importing Nova takes seconds, and a fork takes milliseconds. The child reads its request, answers with
its process id, waits to hear that this is on record, runs a module's main(), and sends its exit status.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback


def serve(path):
    listener = socket.socket(socket.AF_UNIX)
    # The path appears only once it can be connected to.
    listener.bind(f"{path}~")
    listener.listen()
    os.rename(f"{path}~", path)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            try:
                listener.close()
                answer(connection)
            finally:
                os._exit(0)
        connection.close()


def answer(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    lines = connection.makefile()
    request = json.loads(lines.readline())
    connection.sendall(f"{os.getpid()}\n".encode())
    if lines.readline():  # otherwise the caller died, and nobody would ever stop this process
        status = run(request)
        with contextlib.suppress(OSError):
            connection.sendall(f"{status}\n".encode())


def run(request):
    log = os.open(request["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.update(request["env"])
    sys.argv[:] = [request["name"], *request["arguments"]]
    try:
        return importlib.import_module(request["module"]).main() or 0
    except SystemExit as leaving:
        return leaving.code or 0
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()


if __name__ == "__main__":
    gc.disable()
    for module in sys.argv[2:]:
        importlib.import_module(module)
    gc.freeze()  # or each child's first collection would copy every page
    gc.enable()
    serve(sys.argv[1])
