"""The features and limits of each chip."""

from tileir.targets.chips import *  # noqa: F403
from tileir.targets.limits import *  # noqa: F403
