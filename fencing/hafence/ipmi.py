"""Finds the cause when fence_ipmilan fails. That agent says the same for every kind of refused login."""

import os
import subprocess
from collections.abc import Mapping

from hafence.trouble import ASK_SECONDS, CHECK_ADDRESS, UNKNOWN_NAME, Trouble, first_match

_FLAGS = {"ip": "-H", "ipport": "-p", "username": "-U", "cipher": "-C", "privlvl": "-L", "auth": "-A"}
_NOT_REPEATED = ("password_script", "hexadecimal_kg", "use_sudo", "target")  # our login would differ

_SILENT = Trouble(
    "the BMC does not answer",
    f"{CHECK_ADDRESS} If they are right, see that the BMC is up, and has IPMI over LAN on.",
)
COMPLAINTS = {
    "Connection timed out": _SILENT,
    "Ipmitool not found": Trouble("ipmitool is not installed", "Install the package ipmitool."),
}
VAGUE_COMPLAINTS = {
    "correct plug status": Trouble(
        "the BMC refused the login, or does not answer",
        'Check "ip", "username", "password", "lanplus" and "cipher" in the devices file.',
    )
}
_CORRECT_PASSWORD = 'Correct "password" in the devices file.'
_IPMITOOL_SAYS = {
    "Address lookup for": UNKNOWN_NAME,
    "password is longer than": Trouble("the password is longer than IPMI allows", _CORRECT_PASSWORD),
    "RAKP 2 HMAC is invalid": Trouble("the BMC refused the password", _CORRECT_PASSWORD),
    "unauthorized name|Invalid user name": Trouble(
        "the BMC refused the username", 'Correct "username" in the devices file, or enable it on the BMC.'
    ),
    r"unauthorized role|invalid role|privilege level (to \w+ failed|exceeds)": Trouble(
        "the BMC refused the account's privilege level",
        'Set "privlvl: operator" in the devices file, or make the account an administrator on the BMC.',
    ),
    r"invalid \w+ algorithm|no matching cipher|Unsupported cipher": Trouble(
        "the BMC refused the cipher",
        'Set "cipher" in the devices file to one that it offers, usually 3 or 17.',
    ),
    "insufficient resources|No session slot": Trouble(
        "the BMC has no free session", "Close its other sessions, or reset the BMC."
    ),
    "Authentication type .* not supported|Activate Session|Session Challenge": Trouble(
        "the BMC refused an IPMI 1.5 login",
        'Set "lanplus: 1" in the devices file, as most BMCs need, and check "password".',
    ),
    "Get Auth Capabilities (error|command failed)": _SILENT,
}


def ask(options: Mapping[str, str]) -> Trouble | None:
    """Repeats the agent's status command with -v. The agent's own verbose mode would write to syslog."""
    if any(name in options for name in _NOT_REPEATED):
        return None
    command = [options.get("ipmitool_path", "ipmitool"), "-I", "lanplus" if "lanplus" in options else "lan"]
    command += [word for name, flag in _FLAGS.items() if name in options for word in (flag, options[name])]
    try:
        said = subprocess.run(
            [*command, "-E", "-v", "-N", "1", "-R", "1", "chassis", "power", "status"],
            env={
                "PATH": os.environ.get("PATH", os.defpath),
                "IPMITOOL_PASSWORD": options.get("password", ""),
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=ASK_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return first_match(_IPMITOOL_SAYS, said.stderr.decode(errors="replace")) if said.returncode else None
