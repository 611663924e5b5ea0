"""One host's place in the tooz group."""

import secrets
from collections import deque
from contextlib import suppress
from enum import Enum

from tooz import coordination, utils

from hacontroller import __version__
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import boot_id_in
from hacontroller.adapters.etcd.keys import Pair, encode
from hacontroller.agent.gateway import MemberGateway
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.errors import Unavailable


class Outcome(Enum):
    RENEWED = "its lease was renewed"
    JOINED = "joined the group"
    REJOINED = "joined again, since etcd had lost its key or its lease"
    TOOK_OVER = "took its key over from an earlier agent"
    TOOK_BACK = "took its key back"
    YIELDED = "leaves the heartbeat key to the other"


class Membership:
    def __init__(self, client: EtcdClient, host: str, boot_id: str) -> None:
        self._client = client
        self._group = client.layout.group
        self._key = client.layout.members + host.encode()
        self._clean_stop_key = client.layout.clean_stops + host.encode()
        # `agent` tells two processes of one boot apart.
        self._capabilities = {"boot_id": boot_id, "agent": secrets.token_hex(8), "version": __version__}
        self._value = utils.dumps(self._capabilities)
        self._gateway = MemberGateway(client, self._key)
        self._tooz = _coordinator(host, self._gateway)
        self._displaced: deque[bytes] = deque(maxlen=16)
        self._clean_stop_may_stand = True
        self.has_joined = False
        self.rival_boot_id = ""

    @property
    def lease(self) -> int:
        return self._gateway.lease_id

    def use(self, client: EtcdClient) -> None:
        """Another way to the same etcd. The lease and the key stay, so there is no gap."""
        self._client = self._gateway.client = client

    def beat(self) -> Outcome:
        """Renew the lease, and see that our key hangs on it: a renewal alone proves nothing."""
        if self._tooz.is_started:
            self._tooz.heartbeat()
        else:
            self._tooz.start()
        try:
            outcome = self._hold(self._client.get(self._key)[0])
        except (coordination.MemberAlreadyExist, coordination.MemberNotJoined, coordination.GroupNotCreated):
            raise Unavailable("the agents' group in etcd changed while this agent was joining it") from None
        if self._clean_stop_may_stand and outcome is not Outcome.YIELDED:
            # Only after joining, so that the host is never without both.
            self._client.ask("kv/deleterange", {"key": encode(self._clean_stop_key)})
            self._clean_stop_may_stand = False
        self.has_joined = True
        return outcome

    def record_clean_stop(self) -> bool:
        """False if the name is another agent's, whose host must not seem to have left."""
        member, _ = self._client.get(self._key)
        if not (member.value == self._value if member else self.has_joined):
            return False
        self._client.ask("kv/put", {"key": encode(self._clean_stop_key), "value": encode(self._value)})
        # That key is what counts. If this fails, the lease takes the key within seconds.
        with suppress(Unavailable, coordination.MemberNotJoined):
            self._tooz.leave_group(self._group).get()
        return True

    def _hold(self, member: Pair | None) -> Outcome:
        if member is None:
            self._join()
        elif member.value != self._value:
            return self._contest(member)
        elif member.lease != self._gateway.lease_id:
            self._move_key_to_our_lease()
        else:
            return Outcome.RENEWED
        return Outcome.REJOINED if self.has_joined else Outcome.JOINED

    def _contest(self, rival: Pair) -> Outcome:
        """Take the key from each other agent once.

        A dead predecessor never takes it back. A live twin does, so both learn of the clash, the
        elder keeps the name, and the boot id that the controller sees does not flap.
        """
        self.rival_boot_id = boot_id_in(rival.value)
        if rival.lease and rival.value in self._displaced:
            return Outcome.YIELDED
        self._move_key_to_our_lease()
        self._displaced.append(rival.value)
        return Outcome.TOOK_BACK if self.has_joined else Outcome.TOOK_OVER

    def _join(self) -> None:
        self._clean_stop_may_stand = True
        with suppress(coordination.GroupAlreadyExist):
            self._tooz.create_group(self._group).get()
        self._tooz.join_group(self._group, self._capabilities).get()

    def _move_key_to_our_lease(self) -> None:
        self._clean_stop_may_stand = True
        self._tooz.update_capabilities(self._group, self._capabilities).get()


def _coordinator(host: str, gateway: MemberGateway) -> coordination.CoordinationDriver:
    # Synchronous, because a worker thread that hung would keep the process from exiting.
    driver = coordination.get_coordinator(
        "etcd3+http://", host.encode(), membership_timeout=LEASE_SECONDS, executor="synchronous"
    )
    driver.client = gateway  # type: ignore[attr-defined]
    return driver
