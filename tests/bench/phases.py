"""A recovery's time in phases, from the controller's log and the moment of the first call."""

from itertools import pairwise

from tests.bench.figures import Figure


def up_to_the_first_call(lines, host, failed_at, first_call_at):
    """`host` is spelt as in the log."""
    later = [line for line in lines if line.at >= failed_at]
    own = [line for line in later if line.subject == host]
    moments = {
        "": failed_at,
        "detect": next(line.at for line in own if line.new_state == "suspect"),
        "fence": next(line.at for line in own if line.new_state == "fenced"),
        "mark down": next(line.at for line in own if line.cause.startswith("Forced down")),
    }
    # The list is asked for along with the mark, so only what it adds to that counts.
    listed_at = next(line.at for line in later if line.new_state == "pending")
    moments |= {"list": max(listed_at, moments["mark down"]), "send": first_call_at}
    return [Figure(f"  {name}", end - start, "s") for (_, start), (name, end) in pairwise(moments.items())]
