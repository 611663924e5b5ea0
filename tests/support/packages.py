"""What a test does when the machine lacks something: a person gets a loud skip, and CI fails."""

import os
import warnings

import pytest

from tests.support import conda, debian


def require(*debian_packages):
    """Install whichever of these are missing. Call it from a fixture or a test."""
    if reason := debian.obstacle(debian_packages):
        cannot_run(reason)
    debian.install(debian_packages)


def require_from_conda(package):
    """Install this conda.Package if it is missing, and return its bin folder."""
    if reason := conda.obstacle(package):
        cannot_run(reason)
    return conda.install(package)


def cannot_run(reason):
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"CI must run this test, but {reason}", pytrace=False)
    warnings.warn(f"NOT TESTED: {reason}", stacklevel=2)
    pytest.skip(f"NOT TESTED: {reason}")
