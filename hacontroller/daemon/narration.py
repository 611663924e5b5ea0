"""The log. A line gives the subject, the change and the cause, once."""

import logging
import traceback
from collections.abc import Callable

from hacontroller.core.calls.call import Answer, Outcome, Write
from hacontroller.core.calls.writes import SetAllocation
from hacontroller.core.model.evacuation import EVACUATIONS, Evacuation
from hacontroller.core.model.records import Record
from hacontroller.core.model.restart import RESTARTS, Restart
from hacontroller.core.world import Bug
from hacontroller.text import plain

_MOST_GUESTS = 10_000


class Narrator:
    def __init__(self, write: Callable[[int, str], None]) -> None:
        self._write = write
        self._projects: dict[str, str] = {}  # of the guests last told of, since a call has only the UUID

    def tell(self, subject: str, change: str, cause: str, level: int = logging.INFO, guest: str = "") -> None:
        ids = f"  guest={guest} project={self._projects.get(guest) or 'unknown'}" if guest else ""
        self._write(level, plain(f"{subject:<10}  {change:<22}  {cause}{ids}"))

    def tell_change(self, old: Record | None, new: Record) -> None:
        level, guest = logging.WARNING if new.alert else logging.INFO, self._note_guest(new)
        if old is None:
            self.tell(new.subject, f"-> {new.state.value}", new.reason, level, guest)
        elif old.state is not new.state:
            self.tell(new.subject, f"{old.state.value} -> {new.state.value}", new.reason, level, guest)
        elif old.reason != new.reason:
            self.tell(new.subject, new.state.value, new.reason, level, guest)
        elif new.alert and old.deadline != new.deadline:
            self.tell(new.subject, f"still {new.state.value}", new.reason, level, guest)

    def tell_outcome(self, outcome: Outcome) -> None:
        if (
            isinstance(outcome, Answer)
            and isinstance(outcome.call, Write)
            and (line := outcome.call.log_line(outcome.value))
        ):
            is_about_a_guest = line[0].startswith("guest ") or isinstance(outcome.call, SetAllocation)
            self.tell(line[0], "", line[1], guest=outcome.call.subject if is_about_a_guest else "")

    def tell_bug(self, bug: Bug) -> None:
        frames = " > ".join(
            f"{frame.name}:{frame.lineno}" for frame in traceback.extract_tb(bug.error.__traceback__)
        )
        guest = bug.key.rpartition("/")[2] if bug.key.startswith((EVACUATIONS, RESTARTS)) else ""
        self.tell(bug.key, "", f"A bug stopped a decision: {bug.error!r}, in {frames}", logging.ERROR, guest)

    def _note_guest(self, record: Record) -> str:
        """Returns its UUID, or nothing if the record is not a guest's."""
        if not isinstance(record, Evacuation | Restart):
            return ""
        project = record.project if isinstance(record, Restart) else record.profile.project
        earlier = self._projects.pop(record.guest, "")
        self._projects[record.guest] = project or earlier
        if len(self._projects) > _MOST_GUESTS:
            del self._projects[next(iter(self._projects))]
        return record.guest
