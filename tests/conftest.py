import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.stats.reference import SYNTHETIC_DIRECTORY, Case

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def _absent(what):
    """Skip on a developer's machine, but never in CI."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is needed in CI")
    pytest.skip(f"{what} is absent")


@pytest.fixture(scope="session")
def shared():
    """The folder of worked cases and reference data beside the checkout."""
    if not SHARED.is_dir():
        _absent("../shared")
    return SHARED


@pytest.fixture
def load_case(request):
    """Load R's results for a named case. Only the public data sets need `../shared`."""

    def load_named_case(name):
        if name.startswith("synthetic_"):
            return Case(SYNTHETIC_DIRECTORY, name)
        return Case(request.getfixturevalue("shared") / "data/stats/expected", name)

    return load_named_case


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if executable is None:
        _absent("Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A page in a real browser, which may open local files only."""
    context = chromium.new_context(offline=True, viewport={"width": 1280, "height": 900})
    yield context.new_page()
    context.close()
