"""The calls that change something. Only `safety` may construct a `Dangerous` one."""

from collections import Counter
from dataclasses import dataclass

from hacontroller.core.calls.call import T, Write, broker_of, ceph_of
from hacontroller.core.calls.ports import LastCheck, Remote
from hacontroller.core.model.facts import (
    Landing,
    Message,
    Power,
    PowerReading,
    Resources,
    Service,
    ServiceSettings,
)


class Dangerous(Write[T]):
    """It can break a promise, so it has a gate of its own."""


class Harmless(Write[T]):
    """It starts no guest, cuts no power and loses no disk."""


@dataclass(frozen=True)
class PowerOff(Dangerous[PowerReading]):
    device: str
    label, longest_back_off, threads = "power_off", 30, 64

    def perform(self, remote: Remote, check: LastCheck) -> PowerReading:
        return remote.fencer.power_off(self.device, check)

    def fell_short(self, value: PowerReading) -> bool:
        return value.power is not Power.OFF


@dataclass(frozen=True)
class PowerOn(Dangerous[PowerReading]):
    device: str
    label, longest_back_off = "power_on", 30

    def perform(self, remote: Remote, check: LastCheck) -> PowerReading:
        return remote.fencer.power_on(self.device, check)

    def fell_short(self, value: PowerReading) -> bool:
        return value.power is not Power.ON


@dataclass(frozen=True)
class Block(Dangerous[None]):
    addresses: tuple[str, ...]
    label, threads = "block", 8

    def perform(self, remote: Remote, check: LastCheck) -> None:
        ceph_of(remote).block(self.addresses, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return self.subject, f"Blocklisted in Ceph: {', '.join(self.addresses)}."


@dataclass(frozen=True)
class Unblock(Dangerous[None]):
    addresses: tuple[str, ...]
    label, longest_back_off, threads = "unblock", 30, 8

    def perform(self, remote: Remote, check: LastCheck) -> None:
        ceph_of(remote).unblock(self.addresses, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return self.subject, f"No longer blocklisted in Ceph: {', '.join(self.addresses)}."


@dataclass(frozen=True)
class MarkDown(Dangerous[None]):
    service: Service
    reason: str
    label = "mark_down"

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.mark_down(self.service, self.reason, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return self.subject, "Forced down and disabled in Nova."


@dataclass(frozen=True)
class SetService(Dangerous[None]):
    service: Service
    settings: ServiceSettings
    only_marks_up: bool = False
    label, longest_back_off = "set_service", 30

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.set_service(self.service, self.settings, check)

    def log_line(self, value: None) -> tuple[str, str]:
        if self.only_marks_up:
            return (
                self.subject,
                "No longer forced down in Nova, so that its guests can start. It stays disabled.",
            )
        if self.settings.disabled:
            return self.subject, (
                f"Left disabled in Nova, as it was before the failure: {self.settings.disabled_reason}"
            )
        was = self.service.disabled_reason
        return self.subject, f'Enabled in Nova. It was disabled as "{was}".' if was else "Enabled in Nova."


@dataclass(frozen=True)
class Evacuate(Dangerous[str]):
    landing: Landing
    host: str | None = None
    label = "evacuate"

    def perform(self, remote: Remote, check: LastCheck) -> str:
        return remote.cloud.evacuate(self.subject, self.landing, check, self.host)


class Start(Dangerous[None]):
    label, longest_back_off = "set_running", 60

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.set_running(self.subject, True, check)


class HardReboot(Dangerous[None]):
    label, longest_back_off = "hard_reboot", 60

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.hard_reboot(self.subject, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return f"guest {self.subject}", "Nova was asked to start the guest, with a hard reboot."


@dataclass(frozen=True)
class ResetState(Dangerous[None]):
    to_active: bool
    label = "reset_state"

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.reset_state(self.subject, self.to_active, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return f"guest {self.subject}", f"State reset to {'active' if self.to_active else 'error'}."


class ConfirmResize(Dangerous[None]):
    label, longest_back_off = "confirm_resize", 30

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.confirm_resize(self.subject, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return f"guest {self.subject}", "Nova was asked to confirm the guest's resize."


class Delete(Dangerous[None]):
    label, longest_back_off = "delete", 60

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.delete(self.subject, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return f"guest {self.subject}", "The owner's request to delete the guest was sent again."


class Stop(Harmless[None]):
    label, longest_back_off = "set_running", 60

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.set_running(self.subject, False, check)


@dataclass(frozen=True)
class SetAllocation(Harmless[None]):
    host: str
    resources: Resources
    label, longest_back_off = "set_allocation", 30

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.set_allocation(self.subject, self.host, self.resources, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return (
            self.host,
            f"The allocation of guest {self.subject} is {'restored' if self.resources else 'freed'}.",
        )


@dataclass(frozen=True)
class Exclude(Harmless[None]):
    service: Service
    why: str  # empty to let the scheduler pick the host again
    label, longest_back_off = "bar", 30

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.set_excluded(self.service, bool(self.why), check)

    def log_line(self, value: None) -> tuple[str, str]:
        excluded = f"Excluded from scheduling while guests are evacuated, because {self.why}."
        return self.subject, excluded if self.why else "No longer excluded from scheduling."


@dataclass(frozen=True)
class Disable(Harmless[None]):
    service: Service
    reason: str
    label, longest_back_off = "disable", 60

    def perform(self, remote: Remote, check: LastCheck) -> None:
        remote.cloud.disable(self.service, self.reason, check)

    def log_line(self, value: None) -> tuple[str, str]:
        return self.subject, "Disabled in Nova, so that the host gets no new guests."


@dataclass(frozen=True)
class Recall(Harmless[frozenset[str]]):
    messages: tuple[Message, ...]
    label = "recall"

    def perform(self, remote: Remote, check: LastCheck) -> frozenset[str]:
        return broker_of(remote).recall(self.subject, [message.id for message in self.messages], check)

    def log_line(self, value: frozenset[str]) -> tuple[str, str] | None:
        methods = Counter(message.method for message in self.messages if message.id in value)
        recalled = ", ".join(f"{count} {method}" for method, count in methods.items())
        return (
            (
                self.subject,
                f"Old evacuation requests were removed from the host's RabbitMQ queue: {recalled}.",
            )
            if value
            else None
        )
