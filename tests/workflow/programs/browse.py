"""Opens a report's page in a browser, uses it as a reader would, and prints what was seen as JSON."""

import json
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page, seen = playwright.chromium.launch(executable_path=sys.argv[1]).new_page(), {"errors": [], "requests": []}
    page.on("pageerror", lambda error: seen["errors"].append(str(error)))
    page.on("request", lambda request: seen["requests"].append(request.url))
    page.goto(Path(sys.argv[2]).as_uri())

    def kinds():
        return [card.get_attribute("data-kind") for card in page.locator(".finding:visible").all()]

    first = page.locator(".finding").first
    seen["text"], seen["all"], seen["images"] = page.inner_text("body"), kinds(), page.locator("img").count()
    seen["stack_tops"] = [stack.bounding_box()["y"] for stack in first.locator(".stack").all()]
    seen["lines"], seen["has_drawing"] = first.locator(".hit").all_inner_texts(), first.locator("svg").is_visible()
    page.select_option("#kind", "double-free")
    seen["by_kind"] = kinds()
    page.select_option("#kind", "")
    page.fill("#words", "read_at")
    seen["by_text"] = kinds()
    page.click("#leaks a")
    seen["after_link"] = kinds()
    print(json.dumps(seen))
