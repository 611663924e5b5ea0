"""An object in a process of its own, so that its work never waits for ours."""

import multiprocessing
import signal
import traceback
from contextlib import suppress
from functools import partial


class Remote:
    """Its methods are those of `build(*arguments)`. The process ends with ours, however ours ends."""

    def __init__(self, build, *arguments):
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, build, arguments), daemon=True)
        self._process.start()
        far_end.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def __getattr__(self, method):
        return partial(self._call, method)

    def _call(self, method, *arguments):
        self._pipe.send((method, arguments))
        result, error = self._pipe.recv()
        if error:
            raise RuntimeError(f"{method} failed in its own process:\n{error}")
        return result


def _serve(pipe, build, arguments):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C our parent ends us, in its own order
    target = build(*arguments)
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_outcome(target, *pipe.recv()))


def _outcome(target, method, arguments):
    try:
        return getattr(target, method)(*arguments), None
    except Exception:
        return None, traceback.format_exc()
