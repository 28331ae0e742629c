"""For tests that drop files on a daemon."""

import time

from tests.support.daemon import status_of
from tests.support.mail import message


def extra(daemon):
    """Spam and ham lessons beyond those of the fixture."""
    lessons = status_of(daemon.state)["lessons"]
    return lessons["spam"] - 200, lessons["ham"] - 200


def settled(daemon):
    """Returns once all that was dropped before has been dealt with."""
    time.sleep(0.7)
    path = daemon.drop("forget", f"marker{time.time_ns()}", message("never taught", id="marker"))
    daemon.wait_for("unchanged", file=str(path))
