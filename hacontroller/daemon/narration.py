"""The log. A line gives the subject, the change and the cause, once."""

import logging
from collections import Counter
from collections.abc import Callable

from hacontroller.core.calls import (
    Answer,
    Bar,
    Delete,
    HardReboot,
    MarkDown,
    Outcome,
    Recall,
    ResetState,
    SetAllocation,
    SetService,
)
from hacontroller.core.model.records import Record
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
        """A change that no record's reason tells of."""
        call = outcome.call
        if not isinstance(outcome, Answer):
            return
        if isinstance(call, MarkDown):
            self.tell(call.subject, "fenced", "forced down and disabled in Nova")
        elif isinstance(call, Bar):
            barred = "barred in Placement, so that no guest is sent there while it is in doubt"
            self.tell(call.subject, "", barred if call.barred else "no longer barred in Placement")
        elif isinstance(call, SetService):
            said = (
                f"disabled in Nova: {call.settings.disabled_reason}"
                if call.settings.disabled
                else "enabled in Nova"
            )
            was = call.service.disabled_reason
            self.tell(call.subject, "", f'{said}; it was disabled as "{was}"' if was else said)
        elif isinstance(call, Recall) and outcome.value:
            methods = Counter(message.method for message in call.messages if message.id in outcome.value)
            recalled = ", ".join(f"{count} {method}" for method, count in methods.items())
            self.tell(call.subject, "", f"stale requests recalled from its queue: {recalled}")
        elif isinstance(call, ResetState | HardReboot | Delete):
            done = {
                ResetState: "its state is reset",
                HardReboot: "started by a hard reboot",
                Delete: "its delete is repeated",
            }
            self.tell(f"guest {call.subject}", "", done[type(call)])
        elif isinstance(call, SetAllocation):
            self.tell(
                call.host,
                "",
                f"the room of guest {call.subject} is {'restored' if call.resources else 'freed'}",
            )
