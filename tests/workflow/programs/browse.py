"""Opens a report's page in a browser, uses it as the named function does, and prints what was seen as JSON."""

import json
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

browser, scenario, url = sys.argv[1], sys.argv[2], Path(sys.argv[3]).as_uri()
errors, requests = [], []


def listing():
    rows = page.locator("#leaks tbody tr:visible").all()
    return {
        "words": page.input_value("#words"),
        "cards": page.locator(".finding:visible").count(),
        "table": [row.locator("td").all_inner_texts()[:3] for row in rows],
    }


def search(words):
    page.fill("#words", words)
    return listing()


def bottom(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


def linked():
    card = page.locator(".linked")
    return {
        "id": card.get_attribute("id"),
        "is_open": card.get_attribute("open") is not None,
        "is_in_view": 0 < bottom(card.locator("summary").first) < page.viewport_size["height"],
        "frames": card.locator(".function:visible").all_inner_texts(),
    }


def first_look():
    first = page.locator(".finding").first
    return {
        "requests": requests,
        "text": page.inner_text("body"),
        "kinds": [card.get_attribute("data-kind") for card in page.locator(".finding:visible").all()],
        "images": page.locator("img").count(),
        "title": first.locator("summary").first.inner_text(),
        "pointers": first.locator(".pointers").inner_text(),
        "pointers_bottom": bottom(first.locator(".pointers")),
        "stack_tops": [stack.bounding_box()["y"] for stack in first.locator(".stack").all()],
        "lines": first.locator(".hit").all_inner_texts(),
        "has_drawing": first.locator("svg").is_visible(),
    }


def filters():
    seen = {"table": listing()["table"], "omitted": page.inner_text("#omitted"), "deferred": search("main 5000000")}
    seen.update(folded=search("_PyEval"), says_no_match=page.is_visible("#nothing"))
    page.click("#clear")
    seen.update(cleared=listing(), one_caller=search("caller_1"))
    page.goto("about:blank")
    page.go_back()
    seen["back_from_elsewhere"] = listing()
    page.goto(f"{url}#{4:016x}")
    page.go_back()
    return {**seen, "back_from_link": listing()}


def links():
    page.goto("about:blank")
    page.goto(f"{url}#{4:016x}")
    seen = {"fresh": linked(), "own_link": page.get_attribute(".linked .link", "href")}
    page.click(".linked > summary > .label")
    page.select_option("#severity", "error")
    page.goto(f"{url}#{4:016x}")
    seen["filtered"] = linked()
    page.click(".linked > summary > .label")
    page.click("#leaks a")
    seen["from_table"] = linked()
    page.click(".linked .folded > summary")
    page.wait_for_selector(".linked .folded .frame")
    return {**seen, "unfolded": linked()["frames"]}


def phone():
    page.set_viewport_size({"width": 360, "height": 640})
    return {
        "status": page.inner_text("#status"),
        "gaps": page.inner_text("#gaps"),
        "gaps_bottom": bottom(page.locator("#gaps")),
        "page_width": page.evaluate("document.documentElement.scrollWidth"),
        "site_width": page.locator("#leaks td").first.bounding_box()["width"],
    }


def crowd():
    seen = {"frames": page.locator(".frame").count(), "found": search("site_4321 descend_19")}
    page.goto(f"{url}#{2500:016x}")
    page.wait_for_selector(".linked .function")
    return {**seen, "linked": linked()}


def memory():
    first, last = page.locator(".process").first, page.locator(".process").last
    if last.get_attribute("open") is None:
        last.locator("summary").click()
    return {
        "processes": page.locator(".process > summary").all_inner_texts(),
        "undrawn": page.locator("#undrawn").all_inner_texts(),
        "last_has_chart": last.locator(".chart").is_visible(),
        "totals": first.locator(".totals").inner_text(),
        "legend": first.locator(".legend li").all_inner_texts(),
        "moments": first.locator(".moment").all_inner_texts(),
        "frames": first.locator(".flames").first.locator(".flame > span").all_inner_texts(),
    }


def growth():
    page.set_viewport_size({"width": 1400, "height": 900})
    right_edge = "element => element.getBoundingClientRect().right"
    seen = memory()
    seen["curves_end"] = page.locator("polyline.grows").evaluate(right_edge)
    seen["axis_end"] = page.locator(".axis span").last.evaluate(right_edge)

    graph = page.locator(".flames").first
    graph.locator("span").first.focus()
    for _ in seen["frames"]:
        if page.locator("span:focus > a").count() == 0:
            page.keyboard.press("Tab")
    seen["read_by_keyboard"] = graph.locator("output").inner_text()

    page.click(".legend a")
    seen["linked"] = linked()["id"]

    page.set_viewport_size({"width": 360, "height": 640})
    is_cut = "it => it.scrollWidth > it.clientWidth || it.clientWidth < 200"
    cut = page.locator(".flame > span").evaluate_all(f"all => all.filter({is_cut}).map(it => it.textContent)")
    return {**seen, "cut_on_phone": cut, "phone_width": page.evaluate("document.documentElement.scrollWidth")}


with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=browser).new_page()
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    print(json.dumps(globals()[scenario]()))
    sys.exit("\n".join(errors) or None)
