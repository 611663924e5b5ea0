"""Every age and margin that a gate relies on, in seconds, each with its derivation."""

import math

# Agents beat each second and give each etcd endpoint 1 s. This rides out a hung node and an election.
LEASE_SECONDS = 5
# A new etcd leader gives a dead host's key a second lease.
KEY_LINGERS_SECONDS = 2 * LEASE_SECONDS
# Longer than a failover between etcd's endpoints, and shorter than any restore of its data.
GAP_SECONDS = 3
# From a decision to the last check before its call. No older decision is sure to be of the current term.
SEND_DEADLINE_SECONDS = LEASE_SECONDS
# Nova records an action before it sends anything. After this long of a responsive API, a call with no
# action is lost.
LOST_REQUEST_SECONDS = 20
# An evacuate call may be held up inside the API for this much longer, since that asks Neutron before it
# records the action. This is twice the usual limit of a proxy in front of Neutron.
HELD_UP_SECONDS = 120

# Two of Nova's timestamps, each rounded to the second, and one second of delay.
REPORT_SLACK_SECONDS = 3
# Nova's default service_down_time.
NOVA_DOWN_SECONDS = 60
# Twice that, so that a stall of RabbitMQ would have shown. A service that works this long has read its queue.
QUEUE_READ_SECONDS = 2 * NOVA_DOWN_SECONDS
# What a host told Nova before it died may wait as long for a conductor.
LATE_SAVE_SECONDS = QUEUE_READ_SECONDS
# While a cell hangs, a list of services takes a minute. A silence this long has shown in two of them.
DELAYED_SILENCE_SECONDS = 2 * NOVA_DOWN_SECONDS
# How long late reports from live hosts count against Nova. It is several of the longest report intervals.
SLOW_REPORTS_SECONDS = 300
# A crash kernel announces itself every 10 s, over UDP, so one datagram may be lost.
DUMP_SILENCE_SECONDS = 25
# An order to fence then lapses, so that a restored snapshot cannot revive it.
ORDER_SECONDS = 600

# A BMC can read off for a moment while its host runs, so "off" must be read twice, this far apart. The
# first call may come 8 s after a host goes off. The lease and Nova take 6 s of that, and a reading 0.3 s.
OFF_STEADY_SECONDS = 1.5
# A host reads off for that long before it is fenced, and no guest arrives in the moment before that.
LIST_AHEAD_SECONDS = 2 * OFF_STEADY_SECONDS
# How far apart if the device has just said on or failed to answer, as a BMC does around its own reset. The
# host did not then go off with its heartbeat, so the 8 s do not apply.
OFF_STEADY_AFTER_DOUBT_SECONDS = 10
# Readings of "off" that lie further apart do not confirm each other: the host could have booted between.
OFF_BREAK_SECONDS = 30
# From an agent's first beat. It allows for nova-compute's start, and for several tries of a power-off.
JUST_ON_SECONDS = 120
# For each of the power-off and the power-on of a restart: a lingering key, a takeover, and a few tries.
RESTART_SECONDS = 45
# BMCs refuse to power on a host that has only just gone off.
OFF_BEFORE_ON_SECONDS = 20

# ipmitool gives up on a dead BMC after this long, and a live one has cut the power well before.
POWER_OFF_TRIED_SECONDS = 20
# A call to Ceph ends within its deadline, and a monitor that had taken it commits it a few seconds later.
BLOCK_LANDS_SECONDS = 30
# For a restart to show in Nova as a task: the send deadline and a lost request, twice over.
RESTART_TAKES_SECONDS = 2 * (SEND_DEADLINE_SECONDS + LOST_REQUEST_SECONDS)

# The greatest ages of readings, counted from when the answer came.

# With the send deadline and a call's wait in front of Nova this is 40 s. No host gets from power-on to
# starting nova-compute that fast.
OFF_AGE = PROBE_AGE = 15
# Several rounds of probes, so that a lost packet or a short stall is not taken for a death.
PROBE_SILENCE_SECONDS = 10
# The same 40 s, for a call to Ceph.
BLOCK_OFF_AGE = OFF_AGE + LOST_REQUEST_SECONDS - BLOCK_LANDS_SECONDS
# A device that has gone silent takes its whole timeout, at each level, to fail again.
DEVICE_TRIED_AGE = 60
# The service list is read every 5 s while anything is unfinished, and a read may be slow.
SERVICES_AGE = 8
# It is read every 30 s otherwise. This age opens no gate but that of a power-off that prevents a second copy.
ROUTINE_AGE = 90
# A guest's trace, and free capacity. Under one lease, so no host that it names is fenced and back since.
TRACE_AGE = CAPACITY_AGE = 3
# Aggregates decide whether a disk may be lost, and how many hosts may fail. They are read every 10 s
# while that matters.
AGGREGATES_AGE = 30
# What a host has: its guests, whether they run, and its open evacuations. They are read every 10 s.
HOST_CONTENTS_AGE = 15
# A queue before a power-on, and the guests that its messages name. Each look counts as a delivery.
QUEUE_AGE = 30
MESSAGE_AGE = 60
# Ceph's blocklist is read every 5 s while a host is cut off, and a reading may wait 10 s for an OSD.
BLOCKLIST_AGE = 15
# The backends of a guest's volumes. A change of backend shows for longer than this, as a migration.
VOLUMES_AGE = 15
# Whether a guest that is said to have crashed runs. It is asked side by side with its trace.
RUNNING_AGE = 5
# Server groups and images seldom change, and decide only order and selection.
GROUPS_AGE = 180
IMAGE_AGE = 600
# For a reading that can only close a gate, such as a sign of life. Also for one that cannot change after the
# moment that it must follow, such as which guests of a host that is off were ever evacuated or resized.
ANY_AGE = math.inf
