"""The account with which Nova, Cinder and Neutron call each other. hacontroller's own lacks its role."""

from tests.lab.rig import configs
from tests.lab.rig.place import PASSWORD

NAME = "service"


def create(api):
    user = api.identity("POST", "/users", {"user": {"name": NAME, "password": PASSWORD}})["user"]
    [project] = api.identity("GET", "/projects?name=admin")["projects"]
    for name in ("admin", "service"):
        [role] = api.identity("GET", f"/roles?name={name}")["roles"]
        api.identity("PUT", f"/projects/{project['id']}/users/{user['id']}/roles/{role['id']}")


def login(place):
    return configs.service_login(place) | {"username": NAME}
