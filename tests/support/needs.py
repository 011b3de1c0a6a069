import os
import shutil

import pytest


def missing(advice):
    """Skips the test, except in CI, which must run everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def program(*names, advice):
    return next(filter(None, map(shutil.which, names)), None) or missing(advice)
