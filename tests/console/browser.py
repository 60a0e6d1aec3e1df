"""Plays one scenario in headless Chromium. Usage: browser.py SCENARIO URL TOKEN"""

import os
import sys
import time

from playwright.sync_api import Locator, Page, expect, sync_playwright

PATIENCE_S = 180
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]
MARKUP = "\"'><img src=x onerror=alert(1)>"


def reload_until(page: Page, wanted: Locator) -> None:
    """Pages hold no script, so what the services do shows at the next look."""
    deadline = time.monotonic() + PATIENCE_S
    while wanted.count() == 0:
        assert time.monotonic() < deadline, f"no {wanted} in:\n{page.inner_text('main')}"
        page.wait_for_timeout(250)
        page.reload()


def tab_to(page: Page, target: Locator) -> None:
    expect(target).to_be_visible()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.and_(page.locator(":focus-visible")).count() == 1:
            return
    raise AssertionError(f"Tab never reaches {target}")


def follow(page: Page, target: Locator) -> None:
    tab_to(page, target)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def link(page: Page, name: str) -> Locator:
    return page.get_by_role("link", name=name, exact=True)


def button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name, exact=True)


def fix(page: Page) -> None:
    follow(page, link(page, "2 quarantined"))
    row = page.get_by_role("listitem").filter(has_text="line 3")
    expect(row.locator("mark")).to_have_text("six")
    tab_to(page, row.locator("summary"))
    page.keyboard.press("Enter")
    tab_to(page, row.locator("[aria-invalid]"))
    page.keyboard.type("6")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Your fix is recorded")
    reload_until(page, page.get_by_role("heading", name="1 row", exact=True))

    follow(page, link(page, "Query"))
    follow(page, button(page, "Run"))
    expect(page.get_by_role("status")).to_have_text("2 rows")
    expect(page.get_by_role("cell", name="6", exact=True)).to_be_visible()
    follow(page, button(page, "Sign out"))
    expect(page.get_by_label("Token")).to_be_visible()


def approve(page: Page) -> None:
    expect(page.get_by_text("Breaker open", exact=True)).to_be_visible()
    expect(button(page, "Resume web.clicks")).to_have_count(0)
    link(page, "Review shop.rates").click()
    expect(page.get_by_role("region", name="Held rows")).to_contain_text("not-for-viewers")
    button(page, "Reject").click()
    expect(page.get_by_text("Nothing waits for approval")).to_be_visible()

    page.goto("/approvals")
    link(page, "Review shop.total").click()
    expect(page.locator("tr.added td")).to_have_text(["+", "5"])
    page.get_by_label("Reason").fill("agrees with the till")
    page.keyboard.press("Enter")
    button(page, "Approve").click()
    expect(page.get_by_role("status")).to_contain_text("Your approval is recorded")
    link(page, "History").click()
    reload_until(page, page.get_by_text("approved by the approver"))
    expect(page.get_by_text("agrees with the till")).to_be_visible()


def resume_and_retract(page: Page) -> None:
    button(page, "Resume web.clicks").click()
    expect(page.get_by_role("status")).to_contain_text("resume is recorded")
    expect(page.get_by_text("Breaker open", exact=True)).to_have_count(0)
    link(page, "web.clicks").first.click()
    reload_until(page, page.get_by_role("cell", name="loaded"))
    link(page, "clicks.csv").click()

    for answer in [link(page, "Cancel"), button(page, "Retract")]:
        button(page, "Retract…").click()
        expect(page.get_by_text("1 row from published to withdrawn")).to_be_visible()
        expect(page.get_by_text("2 rows from quarantined to withdrawn")).to_be_visible()
        answer.click()
    reload_until(page, page.locator(".badge.withdrawn"))


def markup(page: Page) -> None:
    def is_text() -> None:
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("script, main img, [onerror]")).to_have_count(0)

    orders = "/datasets/shop.orders"
    for path in ["/", "/approvals", "/datasets/shop.rates/approvals", orders, f"{orders}/history"]:
        page.goto(path)
        is_text()
    for file in [f"{MARKUP}-refused.csv", f"{MARKUP}.csv"]:
        page.goto(f"{orders}/deliveries")
        page.get_by_label("Exact file name").fill(file)
        button(page, "Find").click()
        link(page, file).click()
        is_text()
    button(page, "Retract…").click()
    expect(page.get_by_text("This is a dry run")).to_be_visible()
    is_text()

    page.goto("/sql")
    for query in ["SELECT item FROM shop.orders", f"SELECT 1 FROM `{MARKUP}`"]:
        page.get_by_label("Query").fill(query)
        with page.expect_navigation():
            button(page, "Run").click()
        is_text()

    page.goto(f"{orders}/quarantine")
    is_text()
    page.get_by_text("Fix, retry or condemn").click()
    expect(page.locator("[aria-invalid]")).to_have_value(MARKUP)
    page.locator("[aria-invalid]").fill("2")
    page.get_by_label("Reason, for").fill(MARKUP)
    button(page, "Save fix").click()
    expect(page.get_by_role("status")).to_be_visible()
    reload_until(page, page.get_by_text("No row is in quarantine"))
    link(page, "History").click()
    expect(page.locator("q")).to_have_text(MARKUP)
    is_text()


def main(scenario: str, url: str, token: str) -> None:
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        path = os.environ["WEIR_CHROMIUM"]
        page = playwright.chromium.launch(executable_path=path, args=FLAGS).new_page(base_url=url)
        page.set_default_timeout(PATIENCE_S * 1000)
        faults: list[str] = []
        page.on("dialog", lambda dialog: (faults.append("a script ran"), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        page.on("console", lambda said: "Security" in said.text and faults.append(said.text))

        page.goto("/")
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        globals()[scenario](page)
        assert not faults, faults


if __name__ == "__main__":
    main(*sys.argv[1:])
