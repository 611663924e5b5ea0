"""Each host's BMC: OpenIPMI's simulator, wired to the host's power switch."""

import shlex
import sys

from tests.lab.rig.hosts import Host
from tests.lab.rig.launcher import Launcher
from tests.lab.rig.place import PASSWORD, REPOSITORY, Place
from tests.lab.rig.real.host import RealHost

LAN = """name "bmc{number}"
set_working_mc 0x20
  startlan 1
    addr 127.0.0.1 {port}
    priv_limit admin
    allowed_auths_callback none md5 straight
    allowed_auths_user none md5 straight
    allowed_auths_operator none md5 straight
    allowed_auths_admin none md5 straight
    guid {number:032x}
  endlan
  chassis_control "sh {chassis}"
  user 1 false "" "unused" user 10 none md5 straight
  user 2 true "admin" "{password}" admin 10 none md5 straight
"""
BOARD = """mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
"""
# The BMC answers nobody while this runs, so a status query does not wait for Python to start.
CHASSIS = """case "$1 $2" in
"get power") if [ -e {powered} ]; then echo power:1; else echo power:0; fi ;;
"set power") exec {switch} "$3" ;;
esac
"""


def start(host):
    chassis, lan, board = (host.home / name for name in ("chassis.sh", "bmc.conf", "bmc.emu"))
    switch = shlex.join([sys.executable, "-S", "-m", "tests.lab.rig.bmc", str(host.place.folder), host.name])
    chassis.write_text(CHASSIS.format(powered=shlex.quote(str(host.home / "powered")), switch=switch))
    script = shlex.quote(str(chassis))
    lan.write_text(LAN.format(number=host.number, port=host.bmc_port, chassis=script, password=PASSWORD))
    board.write_text(BOARD)
    command = ("ipmi_sim", "-n", "-c", lan, "-f", board, "-s", host.home)
    host.launcher.start(f"bmc-{host.short_name}", *command, PYTHONPATH=REPOSITORY)


def obey(folder, name, wanted):
    place = Place.of(folder)
    host = (RealHost if place.is_real else Host)(place, Launcher(place), name)
    if host.knob("bmc_ignores_power"):
        return
    if wanted == "1":
        host.power_on()
    else:
        host.power_off()


if __name__ == "__main__":
    obey(*sys.argv[1:])
