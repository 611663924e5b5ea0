"""What the gates' conditions tell others to do, which must be as safe as what the gates permit."""

import pytest

from hacontroller.core.model.facts import DISK_NOT_SEEN, Stage
from hacontroller.core.safety import disks, queues
from tests.safety.cast import (
    CLAIMED,
    FENCED,
    OTHER,
    OTHER_LOST_ITS_STORAGE,
    WITH_GUEST,
    requested,
    subject,
    traced,
)
from tests.safety.scene import trace, world_of
from tests.safety.tables.power_on import ONE_WAS_MOVED, POWER_ON, failed_with


@pytest.mark.parametrize(("changes", "is_advised"), [((), True), ((OTHER_LOST_ITS_STORAGE,), False)])
def test_a_start_of_nova_compute_is_not_advised_while_it_could_delete_another_disk(changes, is_advised):
    scene = POWER_ON.columns["B"].scene.but(failed_with(DISK_NOT_SEEN), ONE_WAS_MOVED, *changes)
    world = world_of(scene)
    wait = disks.no_disk_would_be_destroyed(world, subject(world, scene))
    assert ("Keep nova-compute masked" not in wait.message) is is_advised


@pytest.mark.parametrize(("stage", "leaks"), [(Stage.FAILED, [OTHER]), (Stage.FINISHED, [])])
def test_the_allocation_of_a_copy_that_nova_has_lost_sight_of_is_no_leak(stage, leaks):
    scene = FENCED.but(WITH_GUEST, requested(stage, OTHER), CLAIMED)
    assert queues.leaks(world_of(scene), traced(scene)) == leaks


@pytest.mark.parametrize("task", ["migrating", None], ids=["under way", "cleared by a restart"])
def test_the_allocation_on_the_destination_of_a_later_migration_is_no_leak(task):
    moved = trace(task_state=task, allocated_on=frozenset({OTHER}), migrated_since_evacuation=True)
    scene = FENCED.but(WITH_GUEST, moved)
    assert queues.leaks(world_of(scene), traced(scene)) == []
