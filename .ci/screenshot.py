"""Make docs/browse.svg: `klodmem browse` on the demo's history. It needs the extra `browse`."""

import asyncio
import os
import re
import time
from pathlib import Path

from klodmem._front.browser.app import Browser
from klodmem._front.browser.finder import Finder
from klodmem._front.browser.widgets import QueryInput
from klodmem._front.cli.demo import demo_engine

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "browse.svg"
FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


async def screenshot(browser):
    async with browser.run_test(size=(124, 22)) as pilot:
        browser.query_one(QueryInput).cursor_blink = False
        await pilot.pause(2)
        return browser.export_screenshot(title="klodmem browse", simplify=True)


def self_contained(svg):
    """Remove Rich's links to a font on another host and to its own site, and its random ids."""
    svg = re.sub(r"(?s)\s*(?:@font-face \{.*?\}|<!--.*?-->)", "", svg)
    svg = re.sub(r"(?m)[ \t]+$", "", svg.replace("Fira Code, monospace", FONTS))
    return re.sub(r"terminal-\d+", "browse", svg)


os.environ.pop("NO_COLOR", None)
os.environ["TZ"] = "UTC"
time.tzset()
with demo_engine() as engine:
    browser = Browser(Finder(engine, "/demo/photo-api"), "uploads timing out")
    picture = asyncio.run(screenshot(browser))
PICTURE.write_text(self_contained(picture), encoding="utf-8")
