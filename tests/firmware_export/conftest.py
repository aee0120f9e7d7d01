import os
import shutil

import pytest


@pytest.fixture(scope="session")
def need():
    """The path of a program. Its absence skips the test, or fails it where every tool is required."""

    def find(program):
        if path := shutil.which(program):
            return path
        return (pytest.fail if os.environ.get("HILKIT_REQUIRE_TOOLS") else pytest.skip)(
            f"{program} is absent"
        )

    return find
