"""Every key that a release of InstanceHA has had in config.yaml, and what differs here."""

from typing import NamedTuple

from hacontroller.core.model.policy import Policy


class Number(NamedTuple):
    section: str
    option: str
    our_default: float
    default: int  # InstanceHA's, as is the range to which it clamps a value
    least: int
    most: int


NUMBERS = {
    "DELAY": Number("fencing", "post_fence_seconds", Policy.post_fence_seconds, 0, 0, 300),
    "FENCING_TIMEOUT": Number("fencing", "timeout", 60, 30, 5, 120),
    "EVACUATION_MAX_THREADS": Number("recovery", "max_in_flight", Policy.max_in_flight, 32, 1, 512),
    "EVACUATION_RETRIES": Number("recovery", "max_attempts", Policy.max_attempts, 5, 1, 20),
    "EVACUATION_TIMEOUT": Number("recovery", "rebuild_timeout", Policy.rebuild_timeout, 300, 60, 3600),
    "THRESHOLD": Number("storm", "percent", Policy.storm_percent, 50, 0, 100),
}

DIFFERENCES = {
    "FENCING_TIMEOUT": "now limits a whole run of a fence agent. InstanceHA allowed that long for each step",
    "EVACUATION_MAX_THREADS": "now always applies, and the guests of one host may use all of it",
    "EVACUATION_RETRIES": "now always applies. InstanceHA retried only the evacuations that it tracked",
    "EVACUATION_TIMEOUT": "now only raises an alert. A late evacuation is still followed to its end",
    "THRESHOLD": (
        "is now one of three limits. Whatever the percentage, power-offs go on for up to 2 failed hosts "
        "and stop above 5. To change that, set [storm] min_hosts and max_hosts"
    ),
    "CHECK_KDUMP": (
        "now makes the guests wait for the dump, for up to [fencing] kdump_max_seconds. InstanceHA moved "
        "them at once. Name every controller in fence_kdump_nodes on each host"
    ),
    "LEAVE_DISABLED": "now also leaves the host off until you readmit it. InstanceHA powered it on",
    "RESERVED_HOSTS": (
        'now needs each spare\'s disabled reason to be just "reserved". '
        "A spare is enabled only when the other hosts have no capacity left"
    ),
    "SSL_VERIFY": "is carried over for Redfish only. TLS for OpenStack is set in clouds.yaml",
}

TAGGED_GUESTS = (
    "Only tagged guests will move. If no flavor or image is tagged, InstanceHA moved every "
    "guest and hacontroller moves none: set [selection] guests = all."
)
TAGGED_HOSTS = (
    "Only guests of hosts in an aggregate with evacuable=true will move. Other hosts are now fenced too, "
    "and their guests wait for them. If no aggregate is tagged, InstanceHA 18.0 FR1 moved the guests of "
    "every host and hacontroller moves none: set [selection] hosts = all."
)
WHOLE_TAGS = 'A tag must be just "evacuable". InstanceHA also took longer names such as "trait:evacuable".'
FALSE_TAGS = (
    "evacuable=false or HA_Enabled=False on a guest, a flavor or an aggregate now always keeps a guest "
    "from moving. `hacontroller audit` lists the guests that would not move."
)

_CAUSES = {
    "POLL DELTA": "failures are found by a heartbeat; see [detection]",
    "CHECK_HEARTBEAT HEARTBEAT_TIMEOUT": "every host must run `hacontroller agent`; see [detection]",
    "HEARTBEAT_CLIFF_THRESHOLD HEARTBEAT_CLIFF_MAX_CYCLES": "the storm brake does that job; see [storm]",
    "WATCHDOG_TIMEOUT": "InstanceHA has it in its sample file, and never reads it",
    "MAX_HOSTS_PER_CYCLE": "there are no cycles; [storm] max_hosts stops all power-offs above 5 hosts",
    "WORKERS EVACUATION_STAGGER": "[recovery] max_in_flight alone paces the evacuations",
    "SMART_EVACUATION": "every evacuation is followed to its end",
    "ORCHESTRATED_RESTART": (
        "instanceha:restart_priority and instanceha:restart_group always apply, but only within a project. "
        "To order guests across projects, set [recovery] priority_projects"
    ),
    "FORCE_RESERVED_HOST_EVACUATION": "Nova's scheduler picks the destination",
    "FORCE_ENABLE": "a host is enabled only when that is safe for its guests",
    "K8S_API_CHECK_INTERVAL HASH_INTERVAL": "Kubernetes is not used; /healthz shows the controller's health",
    "LOGLEVEL": "the log has one level",
    "SSL_CA_BUNDLE": (
        "for Redfish BMCs, add that authority to the system's trusted certificates on each controller. "
        "For OpenStack, set cacert in clouds.yaml"
    ),
    "SSL_CERT_PATH SSL_KEY_PATH": (
        "fence_redfish cannot show a client certificate. Let each Redfish BMC accept the password alone"
    ),
}
NOT_CARRIED = {key: cause for names, cause in _CAUSES.items() for key in names.split()}
_OTHERS = "KDUMP_TIMEOUT DISABLED EVACUABLE_TAG SKIP_SERVERS_WITH_NAME"
_TAGGED = "TAGGED_AGGREGATES TAGGED_FLAVORS TAGGED_IMAGES"
KNOWN = {*NUMBERS, *DIFFERENCES, *NOT_CARRIED, *_OTHERS.split(), *_TAGGED.split()}
