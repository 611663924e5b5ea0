import re
import socket
import subprocess
import sys
from dataclasses import fields
from ipaddress import ip_network
from pathlib import Path

import pytest

from hacontroller.config.file import load_agent, load_controller, load_etcd
from hacontroller.config.options import OPTIONS
from hacontroller.core.model.policy import Policy, Readmit, Scope, Storage
from hacontroller.errors import UserError
from hacontroller.settings import AgentSettings, CephSettings, EtcdSettings, StorageCheck

SAMPLE = Path(__file__).parents[2] / "config" / "hacontroller.conf"
ETCD = "[etcd]\nendpoints = http://127.0.0.1:2379\n"
LEAST = f"[openstack]\ncloud = lab\n[recovery]\nephemeral_storage = shared\n{ETCD}"


@pytest.fixture
def conf(tmp_path):
    def write(content):
        path = tmp_path / "hacontroller.conf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def refusal(path, load=load_controller):
    with pytest.raises(UserError) as caught:
        load(path)
    message = str(caught.value)
    assert "hunter" not in message
    assert message.isprintable()
    return message.removeprefix(str(path))


def test_three_options_are_enough_and_the_rest_have_defaults(conf, tmp_path, monkeypatch):
    monkeypatch.setenv("OS_RECOVERY__MAX_ATTEMPTS", "1")
    settings = load_controller(conf(LEAST))
    assert settings.policy == Policy(Storage.SHARED)
    assert settings.etcd == EtcdSettings(("http://127.0.0.1:2379",))
    assert (settings.name, settings.cloud) == (socket.gethostname(), "lab")
    assert (settings.listen, settings.fence_timeout) == (("127.0.0.1", 9717), 60)
    assert settings.devices_file == tmp_path / "fencing.yaml"


NUMBERS = [each for each in OPTIONS if type(getattr(Policy, each.policy or "", None)) in (int, float)]


def test_every_field_of_the_policy_has_one_option_and_every_option_is_documented():
    assert sorted(each.policy for each in OPTIONS if each.policy) == sorted(f.name for f in fields(Policy))
    page = (SAMPLE.parents[1] / "docs" / "configuration.md").read_text()
    assert [each.key for each in OPTIONS if f"`{each.key}`" not in page] == []


def test_no_two_sections_share_a_key():
    assert len({each.key for each in OPTIONS}) == len(OPTIONS)


@pytest.mark.parametrize("option", NUMBERS, ids=lambda each: each.key)
def test_an_option_sets_its_own_field_of_the_policy(conf, option):
    policy = load_controller(conf(f"{LEAST}[{option.section}]\n{option.key} = 77")).policy
    changed = [field.name for field in fields(policy) if getattr(policy, field.name) == 77]
    assert changed in ([option.key], [f"{option.section}_{option.key}"])


def test_the_defaults_that_the_sample_shows_are_the_real_ones(conf):
    text = SAMPLE.read_text()
    examples = "name|username|password|ca_|cert_|key_|transport_url|exclude_|priority_|volume_"
    uncommented = re.sub(rf"^#(?!{examples})(\w+ = )", r"\1", text, flags=re.M)
    assert uncommented != text
    assert load_controller(conf(uncommented)) == load_controller(conf(text))


@pytest.mark.parametrize(
    "saved",
    [
        LEAST.encode("utf-8-sig"),
        LEAST.encode("utf-16"),
        LEAST.replace("\n", "\r\n"),
        LEAST.replace("\n", " \n\n\t  "),
        LEAST.replace("\n", "  # why\n"),
        LEAST.upper().replace("LAB", "lab"),
        LEAST.replace("ephemeral_storage = ", "ephemeral-storage: "),
        re.sub("= (.*)", r'="\1" ; why', LEAST),
        f"# café\n{LEAST}".encode("latin-1"),
    ],
    ids=["bom", "utf-16", "crlf", "indented", "comments", "case", "colon", "quotes", "latin-1 comment"],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(conf, saved):
    assert load_controller(conf(saved)) == load_controller(conf(LEAST))


@pytest.mark.parametrize("text", ["$username", "a$$b", r"a\$b", "${etcd.prefix}", "a#b;c", "%(a)s", "0123"])
def test_a_password_stays_the_text_that_was_written(conf, text):
    assert load_etcd(conf(f"{ETCD}username = ha\npassword = {text}")).password == text


def test_a_quoted_password_keeps_what_looks_like_a_comment_and_no_repr_shows_it(conf):
    settings = load_controller(conf(f'{LEAST}username = ha\npassword = "hunter2 #1 "  # why'))
    assert settings.etcd.password == "hunter2 #1 "
    assert "hunter" not in repr(settings)


def test_endpoints_may_go_on_over_several_lines(conf):
    path = conf("[etcd]\nendpoints = http://a:1/, http://[::1]:2,\n    https://c:3,\nprefix = east")
    assert load_etcd(path) == EtcdSettings(("http://a:1", "http://[::1]:2", "https://c:3"), "east")


def test_paths_are_relative_to_the_file(conf, tmp_path, monkeypatch):
    (tmp_path / "secret").write_bytes(b"hunter2\r\n")
    (tmp_path / "ca.pem").touch()
    path = conf(f"{ETCD.replace('http', 'https')}username = ha\npassword_file = secret\nca_file = ca.pem")
    monkeypatch.chdir(tmp_path.parent)
    settings = load_etcd(path.relative_to(tmp_path.parent))
    assert (settings.password, settings.ca_file) == ("hunter2", tmp_path / "ca.pem")


@pytest.mark.parametrize("value", ["9.9", "0", "-15", "nan", "inf", "1e999", "15s", "15,5"])
def test_a_silence_that_is_unsafe_or_no_number_stops_start_up(conf, value):
    message = refusal(conf(f"{LEAST}[detection]\nsilence_seconds = {value}"))
    assert message.startswith(', line 8: "silence_seconds" must be a number from 10 to')


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("pasword = hunter2", 'line 7: [etcd] has no option "pasword". Did you mean "password"?'),
        ("[fenceing]", 'line 7: there is no section [fenceing]. Did you mean "fencing"?'),
        ("max_attempts = 3", "is an option of [recovery]"),
        ("[ETCD]\nEndpoints = http://b:2379", 'line 8: "endpoints" is set on line 6 too'),
        ("password hunter2", 'line 7: this is neither "[section]" nor "key = value"'),
        ("password hunter2=", "this is neither"),
        ("[http", "this is neither"),
        ("username = ha\npassword = hunter2 #1", "Put quotes around the value"),
        ("username = ha\npassword = hunter2\u200b", "an invisible character"),
        ("username = ha\npassword = hunter2\npassword_file = a", "Keep one"),
        ("username = ha\npassword_file = hunter2", "line 8: password_file: cannot read it"),
        ("username = ha", '"username" needs "password"'),
        ("password = hunter2", 'no "username"'),
        ("ca_file = ca.pem", "an http:// endpoint would not use it"),
        ("key_file = key.pem", 'Set "cert_file" too'),
        ("prefix = a/b", "must be one word"),
        ("[recovery]\nmax_in_flight = 0", "a whole number from 1"),
        ("[recovery]\nmax_attempts = 2.5", "a whole number from 1"),
        ("[recovery]\ntransport_url = rabbit://a/\ntransport_url = u:hunter2@b", 'line 9: "transport_url"'),
        ("[recovery]\ntransport_url = rabbit://u:hunter/2@b/", 'write "/" as %2F'),
        ("[selection]\nguests = some", "must be all or tagged"),
        ("[selection]\nexclude_projects = 8a1f 9b2e", "with commas between"),
        ("[recovery]\npriority_projects = 8a1f, *", 'must be "*" alone'),
        ("[recovery]\npriority_projects = my project", "must be ids"),
        ("[fencing]\nkdump_listen = 7410", "such as 0.0.0.0:7410"),
        ("[fencing]\npost_fence_seconds = -1", "a number from 0"),
        ("[storm]\npercent = 101", "from 0 to 100"),
        ("[readmit]\nmode = sometimes", "must be auto or manual"),
        ("[http]\nlisten = 9717", "an address and a port"),
        ("[http]\nlisten = 127.0.0.1:99999", "an address and a port"),
        pytest.param("#" * 70_000, "over the limit of 64 KiB", id="large"),
    ],
)
def test_a_wrong_line_is_refused_with_its_cause_and_without_its_secret(conf, more, message):
    assert message in refusal(conf(LEAST + more))


@pytest.mark.parametrize(
    ("endpoints", "message"),
    [
        ("http://root:hunter2@a:2379", "must not hold credentials"),
        ("http://a:2379?password=hunter2", "must be URLs"),
        ("a:2379", "must be URLs"),
        ("http://a", "each with its port"),
        ("http://[a:2379", "must be URLs"),
        (",", "must be URLs"),
        ("", '[etcd] needs "endpoints"'),
        ("https://a:2379\nca_file = absent.pem", "line 3: cannot read"),
    ],
)
def test_an_endpoint_that_cannot_work_is_refused(conf, endpoints, message):
    assert message in refusal(conf(f"[etcd]\nendpoints = {endpoints}"), load_etcd)


def test_the_controller_never_guesses_what_to_do_with_disks(conf):
    assert 'needs "ephemeral_storage"' in refusal(conf(LEAST.replace("shared", "")))
    assert "must be shared, local or rebuild" in refusal(conf(LEAST.replace("shared", "yes")))


def test_a_missing_file_is_named(tmp_path):
    assert refusal(tmp_path / "absent.conf").startswith(": cannot read it (No such file")


def test_each_cell_may_have_its_transport_url(conf):
    urls = "transport_url = rabbit://u:p@a:5672,u:p@b:5672/\ntransport_url = rabbit://u:p@c/cell2\n"
    settings = load_controller(conf(f"{LEAST}[recovery]\n{urls}"))
    assert settings.transport_urls == ("rabbit://u:p@a:5672,u:p@b:5672/", "rabbit://u:p@c/cell2")
    assert "rabbit" not in repr(settings)
    assert load_controller(conf(LEAST)).transport_urls == ()


@pytest.mark.parametrize("names", ["web *, db-?", "web *,db-?,", '"web *", "db-?"', '"web *, db-?"  # why'])
def test_a_list_is_split_at_its_commas_however_it_is_quoted(conf, names):
    policy = load_controller(conf(f"{LEAST}[selection]\nexclude_names = {names}")).policy
    assert policy.exclude_names == ("web *", "db-?")


@pytest.mark.parametrize(("text", "projects"), [("", ()), ("8a1f, 9b2e", ("8a1f", "9b2e")), ("*", ("*",))])
def test_priorities_count_across_projects_only_for_those_listed(conf, text, projects):
    policy = load_controller(conf(f"{LEAST}[recovery]\npriority_projects = {text}")).policy
    assert policy.priority_projects == projects


def test_selection_readmission_and_crash_dumps_are_set_from_their_sections(conf):
    settings = load_controller(
        conf(
            f"{LEAST}[selection]\nhosts = Tagged\nexclude_projects = 8a1f, 9b2e\nexclude_flavors = gpu.*\n"
            "exclude_images = amphora\n[readmit]\nmode = manual\nquarantine_seconds = 0\n"
            "[recovery]\nspare_reason = Kept in reserve\n[fencing]\nkdump_listen = [::1]:7411"
        )
    )
    assert settings.kdump_listen == ("::1", 7411)
    assert settings.policy == Policy(
        Storage.SHARED,
        select_hosts=Scope.TAGGED,
        exclude_projects=("8a1f", "9b2e"),
        exclude_flavors=("gpu.*",),
        exclude_images=("amphora",),
        readmit_mode=Readmit.MANUAL,
        quarantine_seconds=0,
        spare_reason="Kept in reserve",
    )


def test_a_wrong_value_for_the_controller_does_not_stop_a_heartbeat(conf):
    assert load_etcd(conf(f"{ETCD}[storm]\npercent = many")).endpoints == ("http://127.0.0.1:2379",)


def test_the_agent_reads_its_settings_without_the_heavy_libraries(conf):
    code = (
        "import pathlib, sys; from hacontroller.config.file import load_etcd; "
        "load_etcd(pathlib.Path(sys.argv[1])); print({'kombu', 'openstack', 'yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, conf(ETCD)], text=True) == "set()\n"


def test_by_default_the_agent_watches_nothing(conf):
    assert load_agent(conf(ETCD)) == load_agent(SAMPLE) == AgentSettings()


def test_the_agent_is_told_what_to_watch(conf):
    path = conf(
        "[agent]\nlibvirt_uri = qemu:///system\nstorage_networks = 198.51.100.7/24, 2001:db8::/64\n"
        "ephemeral_disks_on_ceph = Yes\nstorage_check = nfs: stat -f '/mnt/my disks'\n"
        "storage_check = nfs: stat  -f '/mnt/my disks'\n"
        """storage_check = "ceph: sh -c 'a --key hunter2 ; b > c'"  # why"""
    )
    checks = (
        StorageCheck("nfs", ("stat", "-f", "/mnt/my disks")),
        StorageCheck("ceph", ("sh", "-c", "a --key hunter2 ; b > c")),
    )
    networks = (ip_network("198.51.100.0/24"), ip_network("2001:db8::/64"))
    assert load_agent(path) == AgentSettings(networks, True, checks, "qemu:///system")
    assert "hunter" not in repr(load_agent(path))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("libvirt_uri = qemu://system", "such as qemu:///system"),
        ("libvirt_uri = qemu+ssh://other/system", "this host's own libvirt"),
        ("libvirt_url = qemu:///system", 'Did you mean "libvirt_uri"?'),
        ("storage_networks = 198.51.100.7", "such as 198.51.100.0/24"),
        ("storage_networks = 198.51.100.0/24 203.0.113.0/24", "with commas between"),
        ("storage_networks = ,", "must be networks"),
        ("ephemeral_disks_on_ceph = rbd", "must be true or false"),
        ("ephemeral_disks_on_ceph = true\nephemeral_disks_on_ceph = false", "Keep one"),
        ("storage_check = rados --key hunter2", "a name, a colon and a command"),
        ("storage_check = ceph:", "a name, a colon and a command"),
        ("storage_check = ceph: rados --key 'hunter2", "a quote that is not closed"),
        ("storage_check = ceph: rados --key hunter2 | grep x", "Use sh -c"),
        ("storage_check = ceph: rados --key hunter2 2>/dev/null", "Use sh -c"),
        ("storage_check = ceph: true ; rados --key hunter2", "Put quotes around the value"),
        ("storage_check ceph hunter2", 'this is neither "[section]" nor "key = value"'),
        ("\n".join(f"storage_check = a: test {n}" for n in range(17)), "up to 16 checks"),
        ("\n".join(f"storage_check = a{n}: true" for n in range(9)), "up to 8 storages"),
    ],
)
def test_a_wrong_line_of_the_agent_is_refused_and_does_not_stop_its_heartbeat(conf, line, message):
    path = conf(f"[agent]\n{line}\n{ETCD}")
    assert message in refusal(path, load_agent)
    assert load_etcd(path) == EtcdSettings(("http://127.0.0.1:2379",))


@pytest.mark.parametrize(("line", "message"), [("prefix = east", "Move it"), ("[ectd]", "no section")])
def test_a_line_for_etcd_that_strayed_under_agent_is_not_passed_over(conf, line, message):
    assert message in refusal(conf(f"{ETCD}[agent]\n{line}"), load_etcd)


def test_ceph_is_used_only_with_storage_fencing(conf, tmp_path):
    for name in ("ceph.conf", "keyring"):
        (tmp_path / name).touch()
    text = f"{LEAST}[ceph]\nconfig_file = ceph.conf\nkeyring_file = keyring\nuser = client.fencer\n"
    assert load_controller(conf(text)).ceph is None
    settings = load_controller(conf(f"{text}storage_fencing = true\nvolume_backends = rbd-*, fast"))
    assert settings.ceph == CephSettings(tmp_path / "ceph.conf", "fencer", tmp_path / "keyring")
    assert (settings.policy.storage_fencing, settings.policy.ceph_volume_backends) == (
        True,
        ("rbd-*", "fast"),
    )


def test_restarts_of_crashed_guests_are_set_from_their_section(conf):
    text = f"{LEAST}[crashes]\nrestart = on\nrestarts_per_hour = 5\nmax_on_host = 6\nmax_in_cloud = 7"
    assert load_controller(conf(text)).policy == Policy(
        Storage.SHARED,
        restart_crashed=True,
        restarts_per_hour=5,
        crashes_max_on_host=6,
        crashes_max_in_cloud=7,
    )


@pytest.mark.parametrize("seconds", [0, 60, 300])
def test_lost_storage_is_fenced_never_or_after_a_minute_or_more(conf, seconds):
    policy = load_controller(conf(f"{LEAST}[fencing]\nlost_storage_seconds = {seconds}")).policy
    assert policy.lost_storage_seconds == seconds


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("[fencing]\nlost_storage_seconds = 59", "a stall of the storage looks like a loss"),
        ("[fencing]\nlost_storage_seconds = 5m", "0 for never, or a number from 60"),
        ("[fencing]\nlost_storage_seconds = nan", "0 for never, or a number from 60"),
        ("[ceph]\nstorage_fencing = maybe", "must be true or false"),
        ("[ceph]\nstorage_fencing = true\nconfig_file = absent.conf", "line 9: cannot read"),
        (
            "[ceph]\nstorage_fencing = true\nconfig_file = hacontroller.conf\nkeyring_file = a",
            "line 10: cannot",
        ),
        ("[ceph]\nuser = two words", "must be one word"),
        ("[crashes]\nrestart = 3", "must be true or false"),
        ("[crashes]\nrestarts_per_hour = 0", "a whole number from 1 to 100"),
        ("[crashes]\nmax_on_host = 10%", "a whole number from 1"),
        ("[crash]", 'Did you mean "crashes"?'),
    ],
)
def test_a_wrong_line_about_storage_or_crashes_is_refused_with_its_way_out(conf, more, message):
    assert message in refusal(conf(LEAST + more))
