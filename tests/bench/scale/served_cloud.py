"""The simulated cloud on the real clock, behind HTTP. It notes every call, and every start of a guest."""

import gc
import random
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from hacontroller.core.model.facts import Stage
from hacontroller.errors import Refused
from hacontroller.sim.machines import Machine
from hacontroller.sim.timeline import Timeline
from tests.bench.scale import latencies, routes
from tests.bench.scale.http_server import Server
from tests.bench.scale.indexed_nova import IndexedNova
from tests.unit.openstack_loopback import Answer, fault

GUESTS_A_HOST = 20
SLOW_SECONDS = 5  # half of the product's limit on a read
_ROOM = 100


class Call(NamedTuple):
    at: float  # when it took effect, as time.time()
    name: str  # of the method of `Api`
    host: str | None  # that it names, or that the guest it names is on


class ServedCloud:
    def __init__(self, hosts):
        self._lock, self._timeline = threading.Lock(), Timeline()
        self._machines = {name: Machine(name, self._timeline, _ROOM) for name in hosts}
        self._nova = IndexedNova(self._timeline, self._machines, self, random.Random(0))
        self._takes_time = False
        self._calls, self._restarted_at, self._wrongs, self._slow_host = [], {}, [], None
        for machine in self._machines.values():
            machine.spawn_seconds = 0  # the steps around it still make a rebuild last 1.2 s
            self._fill(machine.name, GUESTS_A_HOST)
        gc.freeze()  # or each full collection would hold up a reply
        self._started_at = time.time()
        self._server = Server(self._answer)
        self._api = routes.Api(self._nova, self._machines, self._server.url, self._started_at)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    # For the benchmark

    def url(self):
        return self._server.url

    def fill(self, host, count):
        """Boot guests until the host has that many, and return their ids."""
        with self._caught_up():
            return self._fill(host, count)

    def make_emptiest(self, host):
        with self._caught_up():
            self._nova.add_capacity(host, _ROOM)

    def power_off(self, hosts):
        with self._caught_up():
            for host in hosts:
                self._machines[host].power_off()

    def be_slow_for(self, host):
        self._slow_host = host

    def take_real_time(self, does=True):
        """Calls and rebuilds then take as long as in `latencies`."""
        with self._caught_up():
            self._takes_time, dice = does, random.Random(0)
            for machine in self._machines.values():
                machine.spawn_seconds = dice.uniform(*latencies.SPAWN_SECONDS) if does else 0

    def evacuate_barely(self, hosts, threads):
        """Each thread sends a guest, and the next the moment that one has landed. Returns the seconds."""

        def evacuate(guest):
            self._answer(f"POST /v2.1/servers/{guest}/action", {"evacuate": {"onSharedStorage": True}})
            while self._status_of(guest) is not Stage.FINISHED:
                time.sleep(0.05)

        guests = [guest for host in hosts for guest in self.fill(host, 0)]
        self.power_off(hosts)
        for host in hosts:
            self._answer(f"PUT /v2.1/os-services/service-{host}", {"status": "disabled", "forced_down": True})
        began = time.time()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(evacuate, guests))
        first = min(call.at for call in self.calls_since(began))
        return max(self.restarted_at(guests).values()) - first

    def calls_since(self, moment):
        with self._caught_up():
            return [call for call in self._calls if call.at >= moment]

    def restarted_at(self, guests):
        """When each of these began to run again, if it does run."""
        with self._caught_up():
            return {guest: self._restarted_at[guest] for guest in guests if self._runs(guest)}

    def wrongs(self):
        with self._caught_up():
            return list(self._wrongs)

    # For the simulated Nova, as its Onlooker

    def guest_starts(self, guest, machine):
        earlier = [self._machines[guest.host], *(request.machine for request in guest.requests)]
        if twin := next((each for each in earlier if each and guest.id in each.running), None):
            self._wrongs.append(f"{guest.name} started on {machine.name} while it ran on {twin.name}")
        self._restarted_at[guest.id] = self._started_at + self._timeline.now

    def disk_is_lost(self, guest):
        self._wrongs.append(f"{guest.name} lost its disk")

    def host_is_picked(self, host, request, choices):
        pass

    def host_is_overfilled(self, host, _request):
        self._wrongs.append(f"{host} was overfilled")

    @contextmanager
    def _caught_up(self):
        """Events run only when someone looks, but each at its own time, so none seems late."""
        with self._lock:
            self._timeline.run(time.time() - self._started_at - self._timeline.now)
            yield

    def _fill(self, host, count):
        guests = [guest.id for guest in self._nova.guests_on(host)]
        while len(guests) < count:
            guests.append(self._nova.boot(host, f"vm-{len(self._nova.guests) + 1}").id)
        return guests

    def _status_of(self, guest):
        with self._caught_up():
            return self._nova.guests[guest].requests[-1].stage

    def _runs(self, guest_id):
        machine = self._machines[self._nova.guests[guest_id].host]
        return guest_id in self._restarted_at and guest_id in machine.running

    def _answer(self, method_and_path, given):
        try:
            answer = self._serve(*routes.find(method_and_path), given, is_nova=" /v2.1/" in method_and_path)
        except Refused as refusal:
            return fault(refusal.status, str(refusal))
        except Exception:
            self._wrongs.append(f"{method_and_path} {given} could not be answered:\n{traceback.format_exc()}")
            return fault(500)
        return answer if isinstance(answer, Answer) else Answer(200, answer)

    def _serve(self, method, parts, given, is_nova):
        host = self._host_of(parts[0] if parts else given.get("host") or given.get("source_compute"))
        if is_nova and host and host == self._slow_host:
            time.sleep(SLOW_SECONDS)
        with self._caught_up():
            self._calls.append(Call(time.time(), method.__name__, host))
            answer = method(self._api, given, *parts)
        time.sleep(latencies.seconds(method.__name__, answer) if self._takes_time else 0)
        return answer

    def _host_of(self, subject):
        guest = self._nova.guests.get(subject)
        return guest.host if guest else subject
