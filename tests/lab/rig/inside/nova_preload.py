"""What Nova's processes have in common, imported before they fork and before nova.conf is read.

The intervals of periodic tasks are fixed at import, so nova.conf cannot change them from their defaults.
"""

import importlib

from oslo_config import cfg

MODULES = (
    "nova.cmd.compute",  # first: it selects the concurrency mode
    "nova.cmd.conductor",
    "nova.cmd.scheduler",
    "nova.cmd.manage",
    "nova.compute.manager",
    "nova.conductor.manager",
    "nova.scheduler.manager",
    "nova.virt.fake",
    "oslo_messaging._drivers.impl_rabbit",
    "pymysql",
    "sqlalchemy.dialects.mysql",
    "vif_plug_ovs.ovs",
)

importlib.import_module(MODULES[0])
importlib.import_module("nova.objects").register_all()
for name in MODULES[1:]:
    importlib.import_module(name)

# oslo.db adds an option to this group on first use. Nova opens its cells on parallel threads, and one
# that is reading the group just then dies of "dictionary changed size during iteration".
cfg.CONF.register_opts(importlib.import_module("oslo_db.options").database_opts, "database")
