"""The card in JupyterLab and Notebook 7, in real Chromium."""

import json

import nbformat
import pytest
from browser import FLAGS, Notebook, Server, chromium_path
from playwright.sync_api import expect, sync_playwright
from rig import CUDA_HANG, REGEX_HANG, TIMEOUT, WIDGET

expect.set_options(timeout=TIMEOUT * 1000)
ENDLESS = "x = 0.0\nwhile x != 1.0:\n    x += 0.1"


@pytest.fixture
def open_notebook(sandbox):
    servers = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)

        def open_one(*cells, front_end="lab/tree", widgets=True, scheme="light"):
            servers.append(Server(sandbox, widgets))
            page = browser.new_page(viewport={"width": 1200, "height": 1100}, color_scheme=scheme)
            return Notebook(page, servers[-1], cells, front_end)

        yield open_one
        browser.close()
    for server in servers:
        server.close()


def shown(output, selector):
    return output.locator(selector).locator("visible=true")


def button(output, name):
    return output.get_by_role("button", name=name, exact=True)


def wait_for_updates(output, count=2):
    for _ in range(count):
        headline = shown(output, ".hw-headline")
        expect(headline).not_to_have_text(headline.inner_text())


@pytest.mark.parametrize("front_end", ["lab/tree", "notebooks"])
def test_card_appears_updates_and_interrupts(open_notebook, front_end):
    notebook = open_notebook(REGEX_HANG, front_end=front_end)
    output = notebook.run(1)
    expect(output.locator(".hw-live .hw-headline")).to_contain_text("matching a regular expression")
    expect(shown(output, ".hw-place")).to_have_text("In [2], line 2: re.match(r'(a+)+$', 'a'*64+'!')")
    expect(shown(output, "button").first).to_have_text("Interrupt")
    expect(shown(output, ".hw-user")).to_have_count(1)

    # Neither what was unfolded nor a press of the button is lost to the updates in between.
    shown(output, "summary").filter(has_text="Other threads").click()
    button(output, "Interrupt").hover()
    notebook.page.mouse.down()
    wait_for_updates(output)
    expect(shown(output, ".hw-stack").filter(has_text="IOPub:")).to_have_count(1)
    notebook.page.mouse.up()

    expect(output).to_contain_text("KeyboardInterrupt")
    expect(output.locator(".hw-ended")).to_contain_text("Interrupted after")
    expect(output.locator(".hw")).to_have_count(0)
    saved = notebook.save()
    nbformat.validate(saved)
    ours = json.dumps([each for each in saved.cells[1].outputs if each.output_type == "display_data"])
    assert "Interrupted after" in ours and WIDGET not in ours and len(ours) < 1500


def test_quiet_line_unfolds_and_works_by_keyboard(open_notebook):
    notebook = open_notebook(ENDLESS, scheme="dark")
    output, keyboard = notebook.run(1), notebook.page.keyboard
    expect(output.locator(".hw-live .hw-headline")).to_contain_text("No visible progress")
    expect(button(output, "Interrupt")).to_be_hidden()
    assert output.bounding_box()["height"] < 50
    output.locator(".hw-unfold summary").focus()
    keyboard.press("Space")
    wait_for_updates(output)
    keyboard.press("Tab")
    expect(button(output, "Interrupt")).to_be_focused()
    keyboard.press("Enter")
    expect(output).to_contain_text("KeyboardInterrupt")


def test_html_buttons_serve_without_a_widget_manager(open_notebook):
    output = open_notebook(REGEX_HANG, widgets=False).run(1)
    expect(shown(output, ".hw-headline")).to_contain_text("Stuck for")
    expect(output.locator(".hw-live")).to_have_count(0)
    wait_for_updates(output)
    button(output, "Interrupt").click()
    expect(output).to_contain_text("KeyboardInterrupt")


def test_restart_after_a_useless_interrupt(open_notebook):
    notebook = open_notebook(CUDA_HANG, "print('a new kernel')")
    output = notebook.run(1)
    button(output, "Interrupt").click()
    expect(shown(output, ".hw-notice")).to_contain_text("had no effect")
    button(output, "Restart kernel…").dblclick()
    button(output, "Restart and lose variables").click()
    expect(output.locator(".hw-ended")).to_contain_text("Restarted the kernel")
    notebook.page.locator(".jp-Dialog .jp-mod-accept").click()
    notebook.wait_for_kernel()
    expect(notebook.run(2)).to_contain_text("a new kernel")


def test_a_notebook_saved_in_mid_hang_reopens_with_the_card_and_no_broken_widget(open_notebook):
    notebook = open_notebook(REGEX_HANG)
    button(notebook.run(1), "Interrupt").wait_for()
    nbformat.validate(notebook.save())
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    notebook.page.reload()
    output = notebook.output(1)
    expect(output.get_by_text("Error displaying widget")).to_be_attached()
    expect(output.get_by_text("Error displaying widget")).to_be_hidden()
    expect(shown(output, ".hw-headline")).to_contain_text("Stuck for")
    expect(shown(output, ".hw-time")).to_contain_text("as of")
    expect(shown(output, "button")).to_have_count(0)
