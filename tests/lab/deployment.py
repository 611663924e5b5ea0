"""hacontroller on the lab, installed and run as an operator would: files, processes and commands."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from tests.lab import controller_log
from tests.lab.rig.configs import CLOUD, write_ini
from tests.lab.rig.hosts import short_name
from tests.lab.rig.place import PASSWORD
from tests.support.loopback import free_port
from tests.support.processes import clean_environment
from tests.support.waiting import wait_for

HACONTROLLER = Path(sys.executable).with_name("hacontroller")
FENCE_DEFAULTS = {"agent": "fence_ipmilan", "lanplus": 1, "username": "admin"}


class Controller:
    def __init__(self, deployment, name):
        self.deployment = deployment
        self.name = name
        self.listen = f"127.0.0.1:{free_port()}"
        self._processes = deployment.lab.processes
        self._process = f"controller-{name}"
        self._processes.log(self._process).write_text("")

    def start(self):
        if self.alive:
            raise RuntimeError(f"{self.name} is already running")
        own_settings = {"DEFAULT": {"name": self.name}, "http": {"listen": self.listen}}
        config = self.deployment.write_config(f"{self.name}.conf", own_settings)
        command = (self.deployment.program, "--config-file", config, "run")
        self._processes.start(self._process, *command, **self.deployment.environment())

    def kill(self):
        self._processes.kill(self._process)

    def stop(self):
        self._processes.terminate(self._process)

    def freeze(self):
        self._processes.pause(self._process)

    def wake(self):
        self._processes.resume(self._process)

    @property
    def alive(self):
        return self._processes.pid(self._process) is not None

    def log(self):
        """Covers every run under this name."""
        return self._processes.log(self._process).read_text(errors="replace")

    def lines(self):
        return controller_log.parse(self.log())

    def wait_for_line(self, what, matches):
        """Far quicker and cheaper than `status`, for a fault that must strike at a certain step."""
        return wait_for(what, lambda: next(filter(matches, self.lines()), None), every=0.05)


class Deployment:
    """Nova, the agents and the devices file each spell a host's name in their own way."""

    def __init__(self, lab):
        self.lab = lab
        self.program = HACONTROLLER  # a change holds for what starts from now on
        self.folder = lab.place.folder / "deployment"
        self.folder.mkdir(exist_ok=True)
        self.devices_file = self.folder / "fencing.yaml"
        self.config_file = self.folder / "hacontroller.conf"
        self.clouds_file = lab.place.clouds_file
        self.controllers = {}
        self.agent_prefix = ()  # words before its command
        self._settings = {
            "etcd": {"endpoints": lab.etcd_url},
            "openstack": {"cloud": CLOUD},
            "fencing": {"devices_file": self.devices_file},
            "recovery": {"ephemeral_storage": "shared"},
        }
        self.configure()
        self.write_devices()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.lab.processes.kill("controller-*")
        self.lab.processes.kill("*@agent")

    # Files

    def configure(self, **sections):
        """As in `configure(recovery={"max_in_flight": 4})`. It holds for what starts from now on."""
        self._settings = merged(self._settings, sections)
        self.write_config(self.config_file.name, {})

    def route_through(self, proxy):
        self.clouds_file = proxy.write_clouds_file(self.folder / "clouds.yaml")

    def write_config(self, name, own_settings):
        write_ini(self.folder / name, merged(self._settings, own_settings))
        return self.folder / name

    def write_devices(self, **more):
        """As in `write_devices(probes={...})`."""
        bmc = {"ip": "127.0.0.1", "password": PASSWORD, "cipher": 3}
        hosts = {host.name.upper(): [bmc | {"ipport": host.bmc_port}] for host in self.lab.hosts}
        self.devices_file.touch(mode=0o600)
        self.devices_file.write_text(yaml.safe_dump({"defaults": FENCE_DEFAULTS, "hosts": hosts, **more}))

    def environment(self):
        return {"OS_CLIENT_CONFIG_FILE": self.clouds_file, "PYTHONUNBUFFERED": 1}

    # Processes

    def start(self, *names):
        """Start the agents and the controllers (ha1 by default), and wait until every host is watched."""
        self.launch(*names)
        self.wait_until_watching()

    def launch(self, *names):
        self.attach_agents()
        for name in names or ["ha1"]:
            self.start_controller(name)

    def wait_until_watching(self):
        all_up = {host.short_name: "up" for host in self.lab.hosts}
        self._wait("every host to be up", lambda: self.states().items() >= all_up.items(), seconds=120)

    def attach_agents(self):
        for host in self.lab.hosts:
            self.lab.processes.log(f"{host.short_name}@agent").write_text("")
            host.attach(
                *self.agent_prefix,
                self.program,
                "--config-file",
                self.config_file,
                "agent",
                "--host",
                host.short_name,
            )

    def start_controller(self, name="ha1"):
        if name not in self.controllers:
            self.controllers[name] = Controller(self, name)
        self.controllers[name].start()
        return self.controllers[name]

    def logs(self):
        """By title, for the report of a failed test."""
        processes = self.lab.processes
        controllers = {f"controller {name}": each.log() for name, each in self.controllers.items()}
        return controllers | {name: processes.tail(name) for name in processes.names("*@agent")}

    # Commands

    def run(self, *arguments, check=True):
        command = [self.program, "--config-file", self.config_file, *map(str, arguments)]
        environment = clean_environment(**self.environment())
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
        if check and done.returncode:
            raise AssertionError(f"{arguments} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def host_status(self, host):
        """The host's row of `status --json`, or None."""
        wanted = self.lab.host(host).short_name
        return next((row for row in self.status()["hosts"] if short_name(row["name"]) == wanted), None)

    def states(self):
        """Each host's state, by its short name."""
        return {short_name(row["name"]): row["state"] for row in self.status()["hosts"]}

    def wait_for_state(self, host, state, seconds=120):
        def row_in_that_state():
            row = self.host_status(host)
            return row if row and row["state"] == state else None

        return self._wait(f"{host} to be {state}", row_in_that_state, seconds)

    def wait_for_code(self, host, code, seconds=180):
        def row_with_that_code():
            row = self.host_status(host)
            return row if row and row["code"] == code else None

        return self._wait(f"{host} to have the code {code}", row_with_that_code, seconds)

    def incidents(self):
        return json.loads(self.run("incident", "list", "--json").stdout)

    def wait_until_done(self, seconds=180):
        """Returns the incidents. Once they are all done no call is to come, so calls can be counted."""

        def all_done():
            incidents = self.incidents()
            return incidents if all(incident["state"] == "done" for incident in incidents) else None

        return self._wait("every incident to be done", all_done, seconds)

    def wait_for_leader(self, other_than=None, seconds=120):
        """Returns the Controller that leads. `other_than` is a Controller too."""

        def new_leader():
            leader = self.controllers.get(self.status()["leader"])
            return None if leader is other_than else leader

        return self._wait("a leader", new_leader, seconds)

    def _wait(self, what, condition, seconds):
        def unless_every_controller_is_dead():
            found = condition()
            if not found and not any(controller.alive for controller in self.controllers.values()):
                raise AssertionError(f"no controller is running, so there is no point in waiting for {what}")
            return found

        return wait_for(what, unless_every_controller_is_dead, seconds, every=1)


def merged(settings, changes):
    return {name: settings.get(name, {}) | changes.get(name, {}) for name in settings | changes}
