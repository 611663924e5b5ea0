"""Says why a fence agent failed: in our words where the cause is known, and otherwise in the agent's."""

import re

from hafence import ipmi, redfish
from hafence.agents import Protocol
from hafence.device import Device
from hafence.process import NoAnswer, Output, Overdue
from hafence.text import printable
from hafence.trouble import CHECK_ADDRESS, Trouble, first_match

MAX_COMPLAINT_LENGTH = 300

_BMCS = {
    Protocol.IPMI: (ipmi.COMPLAINTS, ipmi.ask, ipmi.VAGUE_COMPLAINTS),
    Protocol.REDFISH: (redfish.COMPLAINTS, redfish.ask, redfish.VAGUE_COMPLAINTS),
}


def of_failure(device: Device, output: Output, may_ask: bool = False) -> Trouble:
    """Asking the BMC takes time and one more login, which a recovery should not spend."""
    found = None
    if device.protocol:
        clear, ask, vague = _BMCS[device.protocol]
        found = first_match(clear, output.stderr)
        if may_ask and not found:
            found = ask(device.options)
        found = found or first_match(vague, output.stderr)
    return found or Trouble(_complaint(device, output), "")


def of_silence(device: Device, error: NoAnswer) -> Trouble:
    if device.protocol and isinstance(error, Overdue):
        return Trouble(
            str(error), f"{CHECK_ADDRESS} If they are right, the BMC or its network is down or slow."
        )
    return Trouble(str(error), "")


def _complaint(device: Device, output: Output) -> str:
    lines = device.scrub(output.stderr.strip() or output.stdout).splitlines()
    telling = [line.strip() for line in lines if line.strip() and "Please use '-h'" not in line]
    if not telling:
        return f"said nothing (exit status {output.code})"
    words = re.sub(r"^[\d:, -]*ERROR: (Failed: )?", "", telling[-1])
    if len(words) > MAX_COMPLAINT_LENGTH:  # nested errors end with their cause
        words = f"{words[: MAX_COMPLAINT_LENGTH // 3]} ... {words[-MAX_COMPLAINT_LENGTH // 2 :]}"
    return f"{printable(words)} (exit status {output.code})"
