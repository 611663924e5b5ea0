"""The steps of docs/upgrade.md, which the stories share."""

from hacontroller import __version__
from tests.bench.scale.served_cloud import GUESTS_A_HOST
from tests.deploy.site import COMPUTES, CONTROLLERS

AT_ONCE = 4


def deploy_the_last_release(site):
    site.variables("hacontroller_controllers")["hacontroller_controller_settings"]["recovery"] |= {
        "max_in_flight": AT_ONCE,
        "rebuild_timeout": 3600,  # or an overdue rebuild would give its place to the next guest
    }
    site.deploy(site.old_wheel)
    site.wait_until_watched()
    assert releases(site) == {"0.1.0"}


def upgrade_during_a_recovery(site):
    guests = begin_a_recovery(site, "compute3")
    leader = site.json("status")["leader"]

    site.write_files("new-files")
    site.deploy(site.new_wheel, "-e", "{hacontroller_hosts_down: [compute3]}")
    site.command("status")

    assert releases(site) == {__version__}
    assert max(CONTROLLERS, key=lambda name: started_at(site.hosts[name])) == leader
    finish_the_recovery(site, "compute3", guests)
    status = site.json("status")
    assert status["controllers"] == [{"name": name, "version": __version__} for name in CONTROLLERS]
    assert [host["agent_version"] for host in status["hosts"]] == [__version__, __version__, None]
    bring_back(site, "compute3")
    assert site.host("compute3")["agent_version"] is None  # it is still of the last release


def begin_a_recovery(site, victim):
    """It stands with some guests sent and the others not."""
    guests, sent = site.cloud.fill(victim, GUESTS_A_HOST), evacuate_calls(site)
    site.cloud.hold_rebuilds(True)
    site.lose_power(victim)
    site.wait("the first guests to be sent", lambda: evacuate_calls(site) == sent + AT_ONCE)
    return guests, sent


def finish_the_recovery(site, victim, begun):
    guests, sent_before = begun
    assert evacuate_calls(site) == sent_before + AT_ONCE
    site.cloud.hold_rebuilds(False)
    site.wait("the recovery to end", lambda: site.json(f"incident show {victim}")["state"] == "done")
    assert site.json(f"incident show {victim}")["guest_counts"] == {"done": len(guests)}
    assert site.cloud.restarted_at(guests).keys() == set(guests)
    assert (evacuate_calls(site), site.cloud.wrongs()) == (sent_before + len(guests), [])
    assert {call.host for call in site.bmcs.calls() if call.action == "off"} <= {"compute2", "compute3"}


def bring_back(site, name):
    site.power_on(name)
    site.command(f"host readmit {name} --yes")
    site.wait(f"{name} to be in service", lambda: site.host(name)["state"] == "up")


def evacuate_calls(site):
    return sum(call.name == "evacuate" for call in site.cloud.calls_since(0))


def releases(site):
    """Of the processes that run, by where each was installed."""
    units = dict.fromkeys(CONTROLLERS, "hacontroller") | dict.fromkeys(COMPUTES, "hacontroller-agent")
    ask = "import importlib.metadata as m; print(m.version('hacontroller'))"
    python = "$(head -zn1 /proc/$(systemctl show --value -p MainPID {})/cmdline | tr -d '\\0')"
    return {
        site.hosts[name].run(f'{python.format(unit)} -c "{ask}"')
        for name, unit in units.items()
        if name not in site.down
    }


def started_at(host):
    return int(host.property("hacontroller", "ExecMainStartTimestampMonotonic"))
