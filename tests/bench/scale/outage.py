"""Hosts that go off at one moment, and the times of what follows, in seconds from that moment."""

from collections import Counter

from tests.bench.scale.served_cloud import GUESTS_A_HOST


class Outage:
    def __init__(self, deployment, hosts, guests_a_host=GUESTS_A_HOST):
        self._deployment, self._cloud, self.hosts = deployment, deployment.cloud, hosts
        self._guests = {host: self._cloud.fill(host, guests_a_host) for host in hosts}
        self.guests = [guest for guests in self._guests.values() for guest in guests]
        self.began_at = deployment.herd.fall_silent(hosts)
        deployment.bmcs.read_off(hosts)
        self._cloud.power_off(hosts)

    def wait_until_running(self, host=None):
        """Returns when the last guest started: of that host, or of them all."""

        def all_running():
            started = self._cloud.restarted_at(guests)
            return len(started) == len(guests) and max(started.values())

        guests = self._guests[host] if host else self.guests
        return self._deployment.wait("every guest to run again", all_running, every=0.5) - self.began_at

    def finish(self):
        """Wait for the incidents to close, and raise unless each guest runs, and runs once."""

        def closed():
            ends = Counter(line.new_state for line in self.lines() if line.subject.startswith("incident "))
            if ends["failed"]:
                raise AssertionError(f"an incident failed:\n{self._deployment.leader().tail()}")
            return ends["done"] >= len(self.hosts)

        self._deployment.wait("every incident to be done", closed, every=1)
        if lost := set(self.guests) - self._cloud.restarted_at(self.guests).keys():
            raise AssertionError(f"the incidents are done, but {len(lost)} guests do not run, as {min(lost)}")
        self._deployment.require_no_false_alarm()
        self._deployment.quiet_since = self.lines()[-1].at

    def lines(self):
        return self._deployment.lines_since(self.began_at)

    def calls(self):
        return self._cloud.calls_since(self.began_at)

    def became(self, state, subject=None):
        """When the log first showed that subject, or any, enter the state."""
        moves = (line for line in self.lines() if line.new_state == state)
        return min(line.at for line in moves if subject in (None, line.subject)) - self.began_at

    def first_call(self, name, host=None):
        calls = (call for call in self.calls() if call.name == name)
        return min(call.at for call in calls if host in (None, call.host)) - self.began_at

    def open_evacuations(self):
        states = {line.subject: line.new_state for line in self.lines() if line.new_state}
        return sum(subject.startswith("vm-") and state != "done" for subject, state in states.items())
