"""The configuration file's values, once they have been checked."""

from dataclasses import dataclass, field
from pathlib import Path

from hacontroller.core.model.policy import Policy


@dataclass(frozen=True)
class EtcdSettings:
    endpoints: tuple[str, ...]
    prefix: str = "hacontroller"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


@dataclass(frozen=True)
class ControllerSettings:
    name: str
    etcd: EtcdSettings
    cloud: str
    devices_file: Path
    fence_timeout: float
    listen: tuple[str, int]
    policy: Policy
    transport_urls: tuple[str, ...] = field(default=(), repr=False)
    kdump_listen: tuple[str, int] = ("0.0.0.0", 7410)  # opened only if the policy waits for dumps
