"""A controller: it stands by until it leads, and leads until it is deposed."""

import logging
import math

from hacontroller.core.model.margins import GAP_SECONDS
from hacontroller.core.model.policy import Policy
from hacontroller.daemon.leadership import Leadership
from hacontroller.daemon.narration import Narrator
from hacontroller.errors import Conflict, Deposed, Unavailable, UserError
from hacontroller.ports import Ports, Standing


class Controller:
    def __init__(self, name: str, policy: Policy, ports: Ports, narrator: Narrator) -> None:
        self.name = name
        self.leadership: Leadership | None = None
        self.ticked_at = ports.clock.monotonic()
        self.trouble: str | None = None  # with etcd
        self._policy, self._ports, self._narrator = policy, ports, narrator
        self._heard_at = -math.inf
        self._contact = (-math.inf, 0)  # from when, and from which revision, we have had no gap
        self._must_look_afresh = False
        self._revision = 0
        self._role = ""

    def tick(self) -> bool:
        """One round. Returns whether the next should follow at once."""
        self.ticked_at = self._ports.clock.monotonic()
        try:
            standing = self._ports.store.campaign(self.name)
            self._take_standing(standing)
            hurry = self.leadership.tick(standing.revision) if self.leadership else False
        except Conflict:
            self._read_again()
            return True
        except Deposed:
            self.leadership = None
            return True
        except (Unavailable, UserError) as error:
            self._read_again()  # a write may have gone through
            self._tell_trouble(str(error))
            return False
        self._tell_trouble(None)
        return hurry

    def _take_standing(self, standing: Standing) -> None:
        now = self._ports.clock.monotonic()
        gap = self.had_gap(standing, now)
        self._heard_at, self._revision = now, standing.revision
        if gap:
            self._contact, self._must_look_afresh = (now, standing.revision), True
        if standing.term is None:
            self.leadership = None
            self._tell_role(f"standing by; the leader is {standing.leader or 'not chosen yet'}")
            return
        self._tell_role(f"leading, in election term {standing.term}")
        if (
            self.leadership is None
            or self.leadership.term != standing.term
            or self.leadership.clock_has_jumped
        ):
            self._ports.workers.drop_waiting()  # nobody wants their answers, and ours would queue behind
            self.leadership = Leadership(self.name, standing.term, self._policy, self._ports, self._narrator)
            self._must_look_afresh = True
        if not self._must_look_afresh:
            return
        self.leadership.look_afresh(*self._contact)
        self._must_look_afresh = False
        self._heard_at = self._ports.clock.monotonic()  # or a long journal would be a gap each time

    def had_gap(self, standing: Standing, now: float) -> bool:
        """Whether etcd was away, we were frozen, or its data went back in time."""
        return now - self._heard_at > GAP_SECONDS or standing.revision < self._revision

    def _read_again(self) -> None:
        if self.leadership:
            self.leadership.read_again()

    def _tell_role(self, role: str) -> None:
        if role != self._role:
            self._role = role
            self._narrator.tell(self.name, "", role)

    def _tell_trouble(self, trouble: str | None) -> None:
        if trouble and not self.trouble:
            self._narrator.tell(
                "etcd", "", f"nothing is fenced or evacuated until etcd works: {trouble}", logging.WARNING
            )
        elif self.trouble and not trouble:
            self._narrator.tell("etcd", "", "etcd works again")
        self.trouble = trouble
