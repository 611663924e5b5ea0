"""What can go wrong at the edges, sorted by what the caller may do about it."""


class UserError(Exception):
    """Bad input or a wrong setting. The message gives the cause and the way out."""


class Unavailable(Exception):
    """A service is down or slow. The call may or may not have taken effect."""


class NotSent(Unavailable):
    """The call certainly took no effect, so it is safe to make again."""


class Overtaken(NotSent):
    """A record that it relied on changed first. That is nobody's fault, so it is decided again at once."""


class Refused(Exception):
    """Nova understood the call and said no. It took no effect."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Conflict(Exception):
    """A record changed since it was read. Read again and decide again."""


class Deposed(Exception):
    """The term under which this write or call was decided is over."""
