import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.site import Site
from tests.support.chromium import launch
from tests.support.programs import require

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, nothing else can start an event loop."""
    path = require("chromium")
    with sync_playwright() as playwright:
        yield launch(playwright, path)


@pytest.fixture
def visit(browser):
    """Opens a page, signed in as a client's user. A script error or a breach of the security policy fails the test."""
    contexts, problems = [], []

    def open_page(client, path=None, **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options}))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        if client:
            page.goto(client.get_console_link())
        if path:
            page.goto(f"{client.address.server}/console/w/default/{path}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("console")) as furnished:
        yield furnished
    assert "Traceback" not in furnished.log.read_text()
