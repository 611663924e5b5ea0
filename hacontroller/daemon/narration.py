"""The log. A line gives the subject, the change and the cause, once."""

import logging
import traceback
from collections.abc import Callable

from hacontroller.core.calls.call import Answer, Outcome, Write
from hacontroller.core.model.records import Record
from hacontroller.core.world import Bug
from hacontroller.text import plain


class Narrator:
    def __init__(self, write: Callable[[int, str], None]) -> None:
        self._write = write

    def tell(self, subject: str, change: str, cause: str, level: int = logging.INFO) -> None:
        self._write(level, plain(f"{subject:<10}  {change:<22}  {cause}"))

    def tell_change(self, old: Record | None, new: Record) -> None:
        level = logging.WARNING if new.alert else logging.INFO
        if old is None:
            self.tell(new.subject, f"-> {new.state.value}", new.reason, level)
        elif old.state is not new.state:
            self.tell(new.subject, f"{old.state.value} -> {new.state.value}", new.reason, level)
        elif old.reason != new.reason:
            self.tell(new.subject, new.state.value, new.reason, level)
        elif new.alert and old.deadline != new.deadline:
            self.tell(new.subject, f"still {new.state.value}", new.reason, level)

    def tell_outcome(self, outcome: Outcome) -> None:
        if (
            isinstance(outcome, Answer)
            and isinstance(outcome.call, Write)
            and (line := outcome.call.log_line(outcome.value))
        ):
            self.tell(line[0], "", line[1])

    def tell_bug(self, bug: Bug) -> None:
        frames = " > ".join(
            f"{frame.name}:{frame.lineno}" for frame in traceback.extract_tb(bug.error.__traceback__)
        )
        self.tell(bug.key, "", f"A bug stopped a decision: {bug.error!r}, in {frames}", logging.ERROR)
