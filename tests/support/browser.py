"""The machine's own Chromium, headless, with everything that would call home switched off."""

import shutil
from contextlib import contextmanager

from tests.support.needs import need_program

_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


@contextmanager
def open_browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("google-chrome") or need_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()
