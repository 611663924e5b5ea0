"""The last check before a call that changes something."""

from collections.abc import Mapping
from dataclasses import dataclass

from hacontroller.errors import Conflict, Deposed, NotSent, Overtaken, Unavailable, UserError
from hacontroller.ports import Clock, Store


@dataclass
class Permit:
    """The grounds on which a call was decided. The loop renews them while a power-off runs."""

    store: Store
    clock: Clock
    term: int
    expect: Mapping[str, int]
    good_until: float

    def check(self) -> None:
        """The deadline comes last, so that it also catches a freeze during the first check."""
        self.check_records()
        self.check_deadline()

    def check_records(self) -> None:
        try:
            self.store.confirm(self.expect, self.term)
        except Deposed:
            raise NotSent("this controller no longer leads") from None
        except Conflict:
            raise Overtaken("a record that the decision relied on has changed") from None
        except (Unavailable, UserError) as error:
            raise NotSent(f"leadership could not be confirmed: {error}") from None

    def check_deadline(self) -> None:
        if self.clock.monotonic() > self.good_until:
            raise NotSent("the decision is too old to act on")
