"""A wrong setting stops start-up with its cause. A service that is merely down does not."""

import ssl
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hacontroller.adapters.openstack.nova import NovaCloud
from hacontroller.core.model.facts import Landing
from hacontroller.errors import NotSent, Unavailable, UserError
from tests.unit import openstack_loopback as lo


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


def complaint(action):
    with pytest.raises(UserError) as caught:
        action()
    message = str(caught.value)
    assert "\n" not in message
    assert lo.PASSWORD not in message
    return message


def test_building_the_adapter_makes_no_call_and_a_sound_cloud_verifies(nova):
    cloud = nova.cloud()
    assert nova.calls == []
    cloud.verify()
    assert {lo.SERVICES, lo.SERVERS, lo.NO_ALLOCATIONS} <= {call.route for call in nova.calls}


def test_stray_os_variables_do_not_alter_a_named_cloud(nova, monkeypatch):
    for name in ("OS_REGION_NAME", "OS_PASSWORD", "OS_CLOUD", "OS_INTERFACE"):
        monkeypatch.setenv(name, "stray")
    nova.cloud().verify()
    assert "stray" not in str(nova.seen(lo.LOGIN)[0].body)


def test_the_password_may_be_in_secure_yaml(nova):
    nova.clouds_file.with_name("secure.yaml").write_text("clouds: {test: {auth: {password: kept-apart}}}")
    nova.cloud().verify()
    assert "kept-apart" in str(nova.seen(lo.LOGIN)[0].body)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot be read"),
        ("", 'has no cloud "test"'),
        ("clouds: {other: {}}", 'has no cloud "test"'),
        (f"clouds:\n  test:\n    password: {lo.PASSWORD}: x", "line 3: this is not valid YAML"),
        ("[clouds]", "cannot be used"),
        ("clouds: {test: 5}", "cannot be used"),
        ("clouds: {test: {auth: {username: ha}}}", "auth_url"),
        ("clouds: {test: {auth: {auth_url: keystone}}}", "auth_url"),
        ("clouds: {test: {auth: {auth_url: 'http://::1:5000'}}}", "https://[2001:db8::1]:5000"),
        ("clouds: {test: {auth: {auth_url: 'http://127.0.0.1:5ooo'}}}", "auth_url is not a URL"),
        ("clouds: {test: {auth_type: none}}", "auth_type"),
        ("clouds: {test: {auth_type: pasword}}", "pasword"),
    ],
)
def test_a_missing_or_broken_entry_is_named_with_its_file(nova, caplog, text, cause):
    if text is not None:
        nova.clouds_file.write_text(text)
    message = complaint(lambda: NovaCloud("test"))
    assert cause in message
    assert str(nova.clouds_file) in message
    assert lo.PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("route", "answer", "cause"),
    [
        (lo.LOGIN, lo.fault(401), "credentials"),
        (lo.LOGIN, lo.fault(404), "auth_url"),
        (lo.LOGIN, lo.fault(400, f"{lo.PASSWORD} is not of type 'string'"), "credentials"),
        (lo.SERVICES, lo.fault(403, "Policy doesn't allow os-services:list."), "os-services:list"),
        (lo.SERVICES, lo.fault(406, "Version 2.87 is not supported by the API."), "Nova 22"),
        (lo.SERVICES, lo.Answer(200, {"services": []}, {"OpenStack-API-Version": None}), "microversions"),
        (lo.SERVERS, {"servers": [{"id": "a", "status": "ACTIVE"}]}, "which host"),
        (lo.NO_ALLOCATIONS, lo.Answer(403, {"errors": [{"status": 403, "detail": "Denied."}]}), "admin role"),
    ],
)
def test_what_waiting_will_not_fix_is_the_users_error(nova, route, answer, cause):
    nova.routes[route] = answer
    assert cause in complaint(nova.cloud().verify)


@pytest.mark.parametrize("kind", ["compute", "placement"])
def test_a_missing_endpoint_is_the_users_error(nova, kind):
    del nova.catalog[kind]
    assert f"no {kind} endpoint" in complaint(nova.cloud().verify)


def test_an_unversioned_compute_endpoint_works(nova):
    nova.catalog["compute"] = f"{nova.url}/"
    assert len(nova.cloud().service_list().services) == 2


@pytest.mark.parametrize("route", [lo.LOGIN, lo.SERVICES, lo.NO_ALLOCATIONS])
def test_a_service_that_is_down_is_only_unavailable(nova, route):
    nova.routes[route] = lo.proxy_page(503)
    with pytest.raises(Unavailable, match="503"):
        nova.cloud().verify()


@pytest.mark.parametrize("path", ["", "/v3"])
def test_a_keystone_that_is_not_listening_is_only_unavailable(nova, path):
    with lo.refusing_port() as port, pytest.raises(Unavailable, match="cannot be reached"):
        nova.cloud(auth=nova.entry()["auth"] | {"auth_url": f"http://127.0.0.1:{port}{path}"}).verify()


@pytest.fixture
def tls_nova(tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(timezone.utc)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "tls.pem").write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "tls.pem")
    with lo.serving(tmp_path, monkeypatch, tls) as server:
        yield f"https://127.0.0.1:{server.server_port}"


@pytest.mark.parametrize("path", ["", "/v3"])
def test_keystones_untrusted_certificate_is_the_users_error(nova, tls_nova, path):
    cloud = nova.cloud(auth=nova.entry()["auth"] | {"auth_url": tls_nova + path})
    assert "certificate of Keystone" in complaint(cloud.verify)


def test_novas_untrusted_certificate_stops_start_up_and_sends_nothing(nova, tls_nova):
    cloud = nova.cloud(compute_endpoint_override=tls_nova)
    assert "certificate of Nova" in complaint(cloud.verify)
    with pytest.raises(NotSent):
        cloud.evacuate(lo.GUEST, Landing.AS_IT_WAS, lo.wanted)


def test_a_certificate_named_by_cacert_is_trusted(nova, tls_nova, tmp_path):
    cloud = nova.cloud(compute_endpoint_override=tls_nova, cacert=str(tmp_path / "tls.pem"))
    assert cloud.evacuate(lo.GUEST, Landing.AS_IT_WAS, lo.wanted) == "req-new"


@pytest.mark.parametrize(
    ("auth", "entry", "cause"),
    [
        ({"password": None}, {}, 'no "password"'),
        ({"password": None}, {"auth_type": "v3password"}, 'no "password"'),
        ({"username": None}, {}, 'no "username"'),
        ({"pasword": "x"}, {}, 'has "pasword" under "auth"'),
        ({"application_credential_id": "x"}, {}, "auth_type: v3applicationcredential"),
        ({}, {"compute_endpoint_override": "127.0.0.1:8774"}, "compute_endpoint_override is not a URL"),
        ({}, {"region_name": None, "regions": ["One", "Two"]}, "several regions"),
        ({}, {"region_name": None}, "region_name has no value"),
        ({}, {"regions": ["Two"]}, "One is not a valid region"),
        ({}, {"region_name": "One,Two"}, "several regions"),
        ({}, {"cacert": "/no/such"}, "cannot be read"),
        ({}, {"cacert": __file__}, "holds no certificate"),
        ({}, {"cert": __file__}, "not a matching pair"),
        ({}, {"verify": "false"}, "without quotes"),
    ],
)
def test_an_entry_that_cannot_work_is_refused_before_any_call(nova, auth, entry, cause):
    auth = nova.entry()["auth"] | {"auth_url": nova.url.replace("http", "https"), **auth}
    auth = {name: value for name, value in auth.items() if value}
    assert cause in complaint(lambda: nova.cloud(auth=auth, **entry))


def add_region(nova, kinds=("compute", "placement")):
    """It comes first in the catalog, and nothing is served there."""

    def token(seen):
        answer = nova.token(seen)
        for service in answer.body["token"]["catalog"]:
            if service["type"] in kinds:
                service["endpoints"].insert(
                    0, {"interface": "public", "region_id": "Two", "url": f"{nova.url}/two"}
                )
        return answer

    nova.routes[lo.LOGIN] = token


def test_of_several_regions_one_must_be_named(nova):
    nova.cloud(region_name="").verify()
    add_region(nova)
    assert "several regions (One, Two)" in complaint(nova.cloud(region_name="").verify)
    assert "public in One, public in Two" in complaint(nova.cloud(region_name="one").verify)
    nova.cloud().verify()
    nova.cloud(regions=["Two", "One"]).verify()


def test_placement_is_taken_from_the_only_region_that_has_a_nova(nova):
    add_region(nova, ["placement"])
    nova.cloud(region_name="").verify()
    assert nova.seen(lo.NO_ALLOCATIONS)


def test_a_region_that_is_added_later_does_not_stop_a_running_controller(nova):
    cloud = nova.cloud(region_name="")
    cloud.verify()
    add_region(nova)
    nova.routes[lo.AGGREGATES] = [lo.fault(401), {"aggregates": []}]
    assert cloud.aggregates() == ()
    assert len(nova.seen(lo.LOGIN)) == 2


@pytest.mark.parametrize("path", ["", "/v3"])
def test_the_wrong_scheme_is_the_users_error(nova, tls_nova, path):
    for url, advice in [
        (tls_nova.replace("https", "http"), "expects TLS. Write https://"),
        (nova.url.replace("http", "https"), "does not use TLS. Write http://"),
    ]:
        cloud = nova.cloud(auth=nova.entry()["auth"] | {"auth_url": url + path})
        assert f"{advice} in auth_url" in complaint(cloud.verify)
        assert f"{advice} in its endpoint" in complaint(nova.cloud(compute_endpoint_override=url).verify)


def test_a_proxy_that_does_not_know_the_path_may_be_an_outage_and_names_auth_url(nova):
    with pytest.raises(Unavailable, match="path of auth_url"):
        nova.cloud(auth=nova.entry()["auth"] | {"auth_url": f"{nova.url}/identity"}).verify()


def test_a_keystone_that_hangs_up_is_only_unavailable(nova):
    nova.routes[lo.LOGIN] = lo.RESET
    with pytest.raises(Unavailable):
        nova.cloud().verify()


def test_a_file_that_the_sdk_cannot_decode_is_not_said_to_lack_the_cloud(nova):
    nova.configure()
    nova.clouds_file.write_text(nova.clouds_file.read_text(), "utf-16")
    assert "Save it as UTF-8" in complaint(lambda: NovaCloud("test"))
