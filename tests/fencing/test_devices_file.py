import os
import random

import pytest

from hafence.device import fingerprint
from hafence.devices_file import load_devices
from hafence.text import BadFile
from hafence.yaml_tree import MAX_BYTES

CLEAN = """defaults:
  agent: ./fence_fake
  username: admin
hosts:
  c1:
    - ip: bmc1
      password: hunter2
    - - {ip: left, plug: 1}
      - {ip: right, plug: 1}
"""


def options_of(path):
    ((device,),) = load_devices(path).hosts["c1"]
    return device.options


def refusal(path):
    with pytest.raises(BadFile) as caught:
        load_devices(path)
    message = str(caught.value)
    assert "hunter" not in message
    assert message.isprintable()
    return message.removeprefix(str(path))


@pytest.mark.parametrize("text", ["0123", "no", "1:30", "on", "1e3", "null", "~", "2024-01-01", "$a=b", "pä"])
def test_a_value_stays_the_text_that_was_written(rack, text):
    assert options_of(rack.write(f"c1:\n  ip: bmc\n  password: {text}"))["password"] == text


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", " \n\n").encode(),
        CLEAN.replace("  ", "\t").encode(),
        CLEAN.replace("    ", "\t").encode(),
        CLEAN.replace("\n", "\r\r\n").rstrip().encode(),
        CLEAN.replace("hosts", "Hosts").replace("password", "PASSWD").encode(),
        f"---\n# café\n{CLEAN}---\n".encode("latin-1"),
    ],
    ids=[
        "bom",
        "utf-16",
        "utf-16 with no bom",
        "crlf",
        "blanks",
        "tabs",
        "wide tabs",
        "crcrlf",
        "case",
        "latin-1 comment",
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(rack, saved):
    rack.file.write_text(CLEAN)
    clean = load_devices(rack.file)
    rack.file.write_bytes(saved)
    assert load_devices(rack.file) == clean
    assert [len(level) for level in clean.hosts["c1"]] == [1, 2]


def test_tabs_whose_width_decides_between_levels_and_feeds_are_refused(rack):
    rack.file.write_text("defaults: {agent: ./fence_fake}\nhosts:\n c1:\n  - - {ip: a}\n\t- {ip: b}\n")
    assert refusal(rack.file).startswith(", line 5: what this file means depends on the width of a tab")


def test_a_mistyped_option_is_reported_with_its_line_and_a_suggestion(rack):
    assert refusal(rack.write("c7:\n  - ip: bmc\n    pasword: hunter2")) == (
        ', line 5: c7 has "pasword", which fence_fake does not take. Did you mean "password"?'
    )


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        ("c1: {plug: 1}", 'c1 has no "ip", which fence_fake needs'),
        ("c1: {ip: a, IP: b}", 'has "ip" on line 3 already'),
        ("c1: {ip: a, ipaddr: b}", "under both of its names"),
        ("c1: {ip: a}\nC1: {ip: b}", "C1 is on line 3 already"),
        ("c1: {ip: a, action: reboot}", '"action", which is chosen for each call'),
        ("c1: {ip: a, Missing-As-Off: 0}", '"missing_as_off", which lets the agent answer "off"'),
        ("c1: {ip: a, method: cycle}", "must be onoff"),
        ("c1: {ip: a, delay: 15}", "after the last check"),
        ("c1: {ip: a, verbose: 1}", "can write the password to a log"),
        ("c1: {ip: a, lanplus: maybe}", "must be 1 or 0"),
        ("c1: {ip: a, power_wait: 2s}", "must be a whole number"),
        ("c1: {ip: a, ipport: 70000}", "from 1 to 65535"),
        ("c1: {ip: 'a:623'}", 'A port goes in "ipport"'),
        ("c1: {ip: 'admin:hunter2@a'}", "an IP address or a host name"),
        ("c1: {ip: 127.0.0.010}", "an IP address or a host name"),
        ("c1: {ip: a, plug: ''}", "must be filled in"),
        ('c1: {ip: a, password: "hunter2\\naction=reboot"}', "has a line break"),
        ("c1: {ip: a, password: x,hunter2}", "a key with no value"),
        ("c1: {ip: a, password:hunter2}", 'not "name: value"'),
        ("c1:\n  ip: a\n  password: #hunter2", "a key with no value"),
        ("c1: {ip:\xa0a}", "line 3: this line has a no-break space"),
        ("c1: {ip: a, password: *hunter2}", "begins an alias"),
        ("c1: {ip: a, password: !hunter2 }", "begins a YAML tag"),
        ("c1: {ip: a, password: [hunter2]}", "must be one value"),
        ("c1: {ip: a, password: 'hunter2}", "in what begins on line 3"),
        ("c1: {ip: a, password: @hunter2}", "line 3: this is not valid YAML"),
        ("c1: {ip: a, password: hunter2\x1b}", "line 3: there is a control character"),
        ("c1: {ip: a, password: x, password_file: y}", "Keep one"),
        ("c1: {ip: a, password_file: hunter2}", "line 3: password_file: cannot read it"),
        ("c1: {ip: a, agent: reboot}", 'a name like "fence_ipmilan"'),
        ("c1: {ip: a, agent: fence_nonesuch}", "is not on PATH or in /usr/sbin"),
        ("c1: {ip: a, agent: fence_sbd}", "asks the host to reset itself"),
        ("c1:", "c1 has no device"),
        ("c1: [[]]", "c1 has no device"),
        ("c1: bmc", "c1 needs a device's options"),
        ("c1: [[[{ip: a}]]]", "c1 needs a device's options"),
        ("- c1: {ip: a}", "with no dash"),
        ("c1: [[{ip: a, plug: 1}, {ip: A, plug: 01}]]", "twice in one level"),
        ("c1: &self [*self]", "no anchor above"),
        pytest.param("c1: " + "[" * 500, "nested over 10 deep", id="deep"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause_and_without_its_secret(rack, hosts, message):
    assert message in refusal(rack.write(hosts))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", 'there is no "hosts:"'),
        ("host: {}", 'Did you mean "hosts"?'),
        ("hosts: {c1: {ip: a}}", 'c1 has no "agent"'),
        ("hosts: {}\n---\nhosts: {}", "line 3: a second YAML document"),
        ("defaults: {agent: ./fence_fake, usrname: a}\nhosts: {c1: {ip: a}}", 'Did you mean "username"?'),
        ("defaults: {agent: ./fence_fake, missing_as_off: 1}\nhosts: {}", "line 1: defaults has"),
    ],
)
def test_a_file_of_the_wrong_shape_is_refused(rack, text, message):
    rack.file.write_text(text)
    assert message in refusal(rack.file)


def test_a_file_that_is_missing_or_too_large_is_refused(rack):
    assert "cannot read it" in refusal(rack.file)
    rack.file.write_bytes(b"#" * (MAX_BYTES + 1))
    assert "over the limit of 8,192 KiB" in refusal(rack.file)


def test_a_long_chain_of_aliases_in_a_file_with_tabs_is_refused(rack):
    chain = [f"x-{n + 1}: &a{n + 1} [*a{n}]" for n in range(1200)]
    rack.file.write_text("\n".join(["x-0: &a0 a", *chain, "hosts:", "\t{}"]))
    assert "Indent with spaces: line 1203 has a tab" in refusal(rack.file)


def test_aliases_cannot_blow_the_file_up(rack):
    doublings = [f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40)]
    rack.file.write_text("\n".join(["x-0: &a0 a", *doublings]))
    assert "over 1,000,000 keys and values" in refusal(rack.file)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ip: bmc", "ipaddr: BMC."),
        ("ip: bmc", "ip: bmc, ipport: 0623, username: other"),
        ("ip: '::1'", "ip: '[0:0::0001]'"),
        ("ip: 127.0.0.1", "ip: '::ffff:127.0.0.1'"),
        ("ip: pdu, plug: 1", "ip: pdu, port: 01"),
        ("ip: pdu, plug: '1,2'", "ip: pdu, plug: '2,3'"),
        ("ip: pdu, plug: '2:3'", "ip: pdu, switch: 2, plug: 3"),
        ("ip: pdu, plug: 1", "ip: pdu"),
        ("ip: bmc, systems_uri: /Systems/1", "ip: bmc, systems-uri: /systems/1/"),
        ("ip: bmc", "ip: bmc, systems_uri: /Systems/2"),
    ],
)
def test_two_hosts_may_not_name_one_device_however_it_is_spelled(rack, first, second):
    message = refusal(rack.write(f"c1: {{{first}}}\nc2: {{{second}}}"))
    assert message.startswith(", line 4: c2")
    assert "the same device as c1 on line 3" in message


def test_two_hosts_may_not_inherit_one_device(rack):
    assert "same device" in refusal(rack.write("c1: {username: a}\nc2: {username: b}", defaults="ip: bmc"))


@pytest.mark.parametrize("option", ["plug", "ipport", "systems_uri", "plug: 1, switch"])
def test_hosts_may_share_an_address_if_something_tells_them_apart(rack, option):
    hosts = load_devices(rack.write(f"c1: {{{option}: 1}}\nc2: {{{option}: 2}}", defaults="ip: pdu")).hosts
    assert fingerprint(hosts["c1"][0]) != fingerprint(hosts["c2"][0])


def test_a_fingerprint_outlasts_a_new_password_and_no_repr_shows_one(rack):
    (before,) = load_devices(rack.write("c1: {ip: bmc, password: hunter2}")).hosts["c1"]
    (after,) = load_devices(rack.write("c1: {ipaddr: BMC, password: hunter3, power_wait: 1}")).hosts["c1"]
    assert fingerprint(before) == fingerprint(after)
    assert "hunter" not in repr(before)


def test_a_password_file_is_found_beside_the_devices_file_and_replaces_the_default(rack):
    (rack.folder / "secret").write_bytes(b"\xef\xbb\xbfhunter2\r\n")
    path = rack.write("c1: {ip: bmc, password_file: secret}", defaults="passwd: old")
    assert options_of(path) == {"ip": "bmc", "password": "hunter2"}
    (rack.folder / "secret").write_text("hunter2\naction=reboot\n")
    assert "must hold the password alone" in refusal(path)


def test_a_flag_that_is_off_is_sent_only_where_the_default_is_on(rack):
    path = rack.write("c1: {ip: bmc, ssl_insecure: false, lanplus: No}", defaults="ssl_insecure: yes")
    assert options_of(path) == {"ip": "bmc", "lanplus": "0"}


def test_a_merge_key_shares_options_and_yields_to_the_entry(rack):
    path = rack.write("c0: &pdu {ip: pdu, plug: 1}\nc1: {<<: *pdu, plug: 2}")
    assert options_of(path) == {"ip": "pdu", "plug": "2"}


def test_an_agent_is_found_on_the_path_and_a_near_miss_gets_a_suggestion(rack, monkeypatch):
    monkeypatch.setenv("PATH", f"{rack.folder}:{os.environ['PATH']}")
    assert options_of(rack.write("c1: {agent: fence_fake, ip: bmc}")) == {"ip": "bmc"}
    assert 'Did you mean "fence_fake"?' in refusal(rack.write("c1: {agent: fence_fakke, ip: bmc}"))


def test_an_agent_that_lists_no_options_is_refused(rack):
    (rack.folder / "metadata.xml").write_text("Traceback")
    assert "fence_fake did not list its options" in refusal(rack.write("c1: {ip: bmc}"))


def test_five_thousand_hosts_load_with_one_run_of_their_agent(rack):
    hosts = "\n".join(f"c{n}: {{ip: pdu, plug: {n}}}" for n in range(5000))
    assert len(load_devices(rack.write(hosts)).hosts) == 5000
    assert (rack.folder / "calls").read_text() == "metadata \n"


def test_a_damaged_file_either_loads_or_is_refused_in_one_line(rack):
    chance = random.Random(1)
    refusals = []
    for _ in range(150):
        at = chance.randrange(len(CLEAN))
        slip = chance.choice([*"\t\n :-,#&*!|>?%'\"[]{}\\\0", "", "\n---\n", "<<: "])
        rack.file.write_text(CLEAN[:at] + slip + CLEAN[at + chance.randrange(2) :])
        try:
            load_devices(rack.file)
        except BadFile as error:
            refusals.append(str(error))
    assert refusals
    assert [each for each in refusals if "hunter2" in each or not each.isprintable()] == []
