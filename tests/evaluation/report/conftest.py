import pytest
from pages import NAMES
from playwright.sync_api import expect, sync_playwright
from submissions import SHORT, needs, wanderers, write

from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec


@pytest.fixture(scope="module")
def browser():
    program = needs("chromium")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and fetch nothing."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
    expect.set_options(timeout=60_000)

    def visit_(path, width=1280):
        page.set_viewport_size({"width": width, "height": 800 if width > 390 else 664})
        page.goto(path.as_uri())
        if page.locator("#viewer").count():
            expect(page.locator("#step")).to_contain_text("step 0 of")
        return page

    yield visit_
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def tournament(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tournament")
    bots = wanderers(folder, 3)
    bots.append(write(folder / "bad.py", "def agent(obs): assert obs.step < 9, '<b>loud</b>'"))
    players = [PlayerSpec(str(bot), name=name) for name, bot in zip(NAMES, bots, strict=True)]
    evaluate("Halite-v0", SHORT | {"episode_steps": 40}, players, 5, out=folder / "out")
    return folder / "out"
