"""What fence_hacontroller takes."""

from hacontroller.config.file import DEFAULT_PATH
from hafence.protocol import Interface, Option


def _ignored(name: str, letter: str = "", kind: str = "string", old_name: str = "") -> Option:
    return Option(name, "Ignored; here for a resource made for another agent", letter, kind, None, old_name)


_OWN = (
    Option("action", "Fencing action", "o", default="off", required=True),
    Option("plug", "The compute host", "n", old_name="port", required=True),
    Option("config_file", "The controllers' configuration file", default=str(DEFAULT_PATH)),
    Option("domain", "The host's DNS domain, if its short name matches several hosts", "d"),
    Option("compute_domain", "The same as domain", old_name="compute-domain"),
    Option("record_only", "2 or disabled refuses to fence; any other value is ignored", "r"),
    Option("delay", "Seconds to wait before fencing", kind="second", default="0"),
    Option("separator", "Separates the fields of list and list-status", "C", default=","),
    Option("quiet", "Print no warnings", "q", "boolean"),
    Option("version", "Print the version", "V", "boolean"),
    Option("help", "Print the options", "h", "boolean"),
)
_OF_FENCE_COMPUTE = (
    _ignored("auth_url", "k"),
    _ignored("username", "l", old_name="login"),
    _ignored("password", "p", old_name="passwd"),
    _ignored("password_script", "S", old_name="passwd_script"),
    _ignored("tenant_name", "t"),
    _ignored("user_domain", "u", old_name="user-domain"),
    _ignored("project_domain", "P", old_name="project-domain"),
    _ignored("endpoint_type", "e"),
    _ignored("region_name"),
    *(_ignored(name, kind="boolean") for name in ("insecure", "instance_filtering", "no_shared_storage")),
)
_OF_EVERY_AGENT = (
    _ignored("verbose", "v", "boolean"),
    _ignored("debug_file", "D", old_name="debug"),
    *(_ignored(name) for name in ("plug_separator", "disable_timeout")),
    *(_ignored(name, kind="integer") for name in ("verbose_level", "retry_on")),
    *(_ignored(f"{name}_timeout", kind="second") for name in ("login", "power", "shell")),
    *(_ignored(name, kind="second") for name in ("power_wait", "stonith_status_sleep")),
)

INTERFACE = Interface(
    name="fence_hacontroller",
    summary="Fences an OpenStack compute host and has hacontroller recover its guests",
    description=(
        "Powers a compute host off through its own device in hacontroller's devices file, checks that the "
        "host is off, and starts the recovery of its guests. It never powers on a host that must stay off "
        "for a recovery."
    ),
    options=(*_OWN, *_OF_FENCE_COMPUTE, *_OF_EVERY_AGENT),
    actions=(
        *("on", "off", "reboot", "status", "list", "list-status"),
        *("monitor", "metadata", "manpage", "validate-all"),
    ),
)
ALIASES = {"enable": "on", "disable": "off", "meta-data": "metadata"}
