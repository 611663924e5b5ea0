"""Whether the operator's settings and the owner's tags let us act on a guest."""

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadAggregates, ReadImage
from hacontroller.core.model import selection
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.margins import IMAGE_AGE
from hacontroller.core.safety import signs
from hacontroller.core.safety.gate import unknown
from hacontroller.core.world import Wait, World


def why_excluded(world: World, guest: Guest, max_age: float) -> str | Wait | None:
    """A `Wait` while that is not known. `max_age` is that of the aggregates."""
    image = None
    if selection.needs_image(world.policy, guest):
        answer = world.evidence.read(ReadImage, guest.image_id, max_age=IMAGE_AGE)
        if answer is None:
            what = "The guest's image decides whether the guest is selected for recovery, and"
            return unknown(world, ReadImage(guest.image_id), "image-unread", what)
        image = answer.value
    aggregates = signs.aggregates_of(world, guest.host, max_age)
    if aggregates is None:
        return unknown(world, ReadAggregates(CLOUD), "aggregates-unread", "The tags on the aggregates")
    return selection.why_excluded(world.policy, guest, image, aggregates)
