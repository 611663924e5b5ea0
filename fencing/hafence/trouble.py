"""Why a BMC gives no status, in words that are ours. So they never repeat a secret."""

import re
from collections.abc import Mapping
from typing import NamedTuple

ASK_SECONDS = 5  # for asking a BMC directly, when its agent does not tell the cause


class Trouble(NamedTuple):
    cause: str
    remedy: str


CHECK_ADDRESS = 'Check "ip" and "ipport" in the devices file.'
UNKNOWN_NAME = Trouble("its name does not resolve", 'Correct "ip" in the devices file, or the name in DNS.')


def first_match(troubles: Mapping[str, Trouble], text: str) -> Trouble | None:
    return next((each for pattern, each in troubles.items() if re.search(pattern, text, re.IGNORECASE)), None)
