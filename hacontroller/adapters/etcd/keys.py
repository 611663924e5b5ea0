"""Where things lie in etcd, and how its JSON gateway spells them."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hacontroller.errors import UserError

Json = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    prefix: str

    def __post_init__(self) -> None:
        # With a slash in it, one deployment's keys could lie inside another's.
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", self.prefix):
            raise UserError(
                f'[etcd] prefix is "{self.prefix}". Use only letters, digits, dots, dashes and underscores.'
            )

    @property
    def leader(self) -> bytes:
        return f"/{self.prefix}/leader".encode()

    @property
    def controllers(self) -> bytes:
        return f"/{self.prefix}/controllers/".encode()

    @property
    def journal(self) -> bytes:
        return f"/{self.prefix}/journal/".encode()

    @property
    def deliveries(self) -> bytes:
        return f"/{self.prefix}/deliveries/".encode()

    @property
    def agents(self) -> bytes:
        """All that an agent writes. tooz chooses the first two parts."""
        return f"tooz/groups/{self.prefix}/".encode()

    @property
    def group(self) -> bytes:
        """The name of the tooz group, which puts its members under `members`."""
        return f"{self.prefix}/beating".encode()

    @property
    def members(self) -> bytes:
        return self.agents + b"beating/"

    @property
    def clean_stops(self) -> bytes:
        return self.agents + b"goodbye/"

    @property
    def claims(self) -> bytes:
        return self.agents + b"claims/"


@dataclass(frozen=True)
class Pair:
    key: bytes
    value: bytes
    created: int
    modified: int
    lease: int


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def end_of(prefix: bytes) -> bytes:
    return prefix[:-1] + bytes([prefix[-1] + 1])


def revision_of(reply: Mapping[str, Any]) -> int:
    return int(reply["header"]["revision"])


def pairs_in(reply: Mapping[str, Any]) -> list[Pair]:
    """The gateway sends numbers as text, and leaves out whatever is zero or empty."""
    return [
        Pair(
            key=base64.b64decode(item["key"]),
            value=base64.b64decode(item.get("value", "")),
            created=int(item["create_revision"]),
            modified=int(item["mod_revision"]),
            lease=int(item.get("lease", 0)),
        )
        for item in reply.get("kvs", ())
    ]


def only_pair_in(reply: Mapping[str, Any]) -> Pair | None:
    return next(iter(pairs_in(reply)), None)
