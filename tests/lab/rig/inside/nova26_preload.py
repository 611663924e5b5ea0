"""As nova_preload, for Nova 26. It runs only on eventlet, and has another name for its fake driver."""

import importlib
import os
import sys
import types

del os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"]
os.environ["EVENTLET_HUB"] = "poll"  # an epoll would be shared by every process that is forked
importlib.import_module("nova.monkey_patch")
importlib.import_module("nova_preload")

fake = importlib.import_module("nova.virt.fake")
fake.FakeDriverWithoutFakeNodes = fake.FakeDriver


def serve_on_eventlet():
    """Stands for serve.py's main, since gunicorn's threads do not suit eventlet."""
    endpoint, access_log = sys.argv[2:]
    del sys.argv[1:]
    application = importlib.import_module("nova.api.openstack.compute.wsgi").init_application()
    address, port = endpoint.split(":")
    listener = importlib.import_module("eventlet").listen((address, int(port)))
    importlib.import_module("eventlet.wsgi").server(
        listener, AccessLog(application, access_log), log_output=False
    )


AccessLog = importlib.import_module("serve").AccessLog
sys.modules["serve"] = types.SimpleNamespace(main=serve_on_eventlet)
