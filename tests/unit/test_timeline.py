from hacontroller.cli.summaries import incident_detail
from tests.scenarios.scenes import come_back, go_off, host_becomes, quick_cloud
from tests.scenarios.stage import recover


def test_an_incidents_timeline_has_its_hosts_return_and_not_its_next_failure():
    sim = quick_cloud()
    go_off(sim)
    recover(sim)
    come_back(sim)
    [incident] = sim.records.incidents.values()
    go_off(sim)
    host_becomes(sim, "fenced")
    timeline = incident_detail(sim.records, incident, now=0)["timeline"]
    states = [event["state"] for event in timeline if event["subject"] == "compute1"]
    assert list(dict.fromkeys(states)) == ["suspect", "fenced", "returning", "up"]
    assert states[-1] == "up"
