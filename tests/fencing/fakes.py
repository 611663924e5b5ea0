"""A fence agent as a shell script, whose devices are folders."""

import time
from pathlib import Path

from hacontroller.adapters.fencing.fencer import AgentFencer

METADATA = """<resource-agent><parameters>
<parameter name="action" required="1"><content type="string" default="reboot"/></parameter>
<parameter name="ip" required="1" obsoletes="ipaddr"/><parameter name="ipaddr" required="1" deprecated="1"/>
<parameter name="ipport"><content type="integer" default="623"/></parameter>
<parameter name="plug" obsoletes="port"/><parameter name="port" deprecated="1"/>
<parameter name="password" obsoletes="passwd"/><parameter name="passwd" deprecated="1"/>
<parameter name="username"/><parameter name="switch"/><parameter name="systems_uri"/>
<parameter name="power_wait"><content type="second" default="0"/></parameter>
<parameter name="delay"><content type="second" default="0"/></parameter>
<parameter name="method"><content type="select"><option value="onoff"/><option value="cycle"/></content>
</parameter>
<parameter name="ssl_insecure"><content type="boolean"/></parameter>
<parameter name="lanplus"><content type="boolean" default="1"/></parameter>
<parameter name="missing_as_off"><content type="boolean"/></parameter>
</parameters><actions><action name="on"/><action name="off"/><action name="status"/></actions>
</resource-agent>"""

SCRIPT = r"""#!/bin/sh
cd "${0%/*}"
while IFS= read -r line; do
    case $line in
        action=*) action=${line#*=};;
        ip=*) ip=${line#*=};;
        plug=*) plug=${line#*=};;
        password=*) password=${line#*=};;
    esac
done
device=$ip$plug
echo "$action $device$*" >> calls
[ "$action" = metadata ] && exec cat metadata.xml
[ -f "$device/on_$action" ] && . "./$device/on_$action"
if [ "$action" != status ]; then echo "$action" > "$device/power"; echo Success; exit 0; fi
read -r power < "$device/power"
[ "$power" = on ] && { echo "Status: ON"; exit 0; }
echo "Status: OFF"
exit 2
"""

UNREACHABLE = "echo 'ERROR: Connection timed out' >&2; exit 1"
IGNORED = "echo 'Success: Powered OFF'; exit 0"


class Rack:
    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "fencing.yaml"
        (folder / "metadata.xml").write_text(METADATA)
        self.agent = folder / "fence_fake"
        self.agent.write_text(SCRIPT)
        self.agent.chmod(0o755)

    def add(self, device, power="on", **hooks):
        """A hook such as on_status is shell code that runs before that action."""
        (self.folder / device).mkdir(exist_ok=True)
        for name, text in {"power": power, **hooks}.items():
            (self.folder / device / name).write_text(text + "\n")

    def write(self, hosts, defaults=""):
        """The first host is on line 3."""
        indented = "".join(f"  {line}\n" for line in hosts.split("\n"))
        self.file.write_text(f"defaults: {{agent: ./fence_fake, {defaults}}}\nhosts:\n{indented}", "utf-8")
        return self.file

    def fencer(self, hosts, defaults="", timeout=30):
        return AgentFencer.from_file(self.write(hosts, defaults), timeout)

    def calls(self):
        lines = (self.folder / "calls").read_text().splitlines()
        return [line for line in lines if not line.startswith("metadata")]


def go_ahead():
    """A last check that has no objection."""


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True
