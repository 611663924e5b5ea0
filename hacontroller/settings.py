"""The configuration file's values, once they have been checked."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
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
class StorageCheck:
    storage: str
    command: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True)
class AgentSettings:
    """What the agent watches besides beating. By default it is nothing."""

    storage_networks: tuple[IPv4Network | IPv6Network, ...] = ()
    ephemeral_disks_on_ceph: bool = False
    storage_checks: tuple[StorageCheck, ...] = ()
    libvirt_uri: str | None = None


@dataclass(frozen=True)
class CephSettings:
    config_file: Path
    user: str  # without "client."
    keyring_file: Path | None = None  # or else Ceph looks where `config_file` says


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
    ceph: CephSettings | None = None  # set only with storage fencing
