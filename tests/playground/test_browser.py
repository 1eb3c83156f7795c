"""The three views, operated in Chromium as a user would."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import neurosim

TIMEOUT_MS = 120_000  # a view's first request may have to wait for the compiler
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    if not (executable_path := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable_path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def open_page(browser, server_url, cli):
    """Opens tabs by their URL fragment. A script error or a blocked resource fails the test."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(TIMEOUT_MS)
    errors = []
    context.on("weberror", lambda event: errors.append(event.error))
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_tab(fragment=""):
        page = context.new_page()
        page.goto(f"{server_url}#{fragment}")
        return page

    yield open_tab
    context.close()
    assert not errors


def find_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def find_part(page, name):
    return page.locator(f"main:visible [data-part={name}]")


def enter_value(scope, label, value):
    field = scope.get_by_label(label, exact=True).locator("visible=true")
    field.fill(value)
    field.press("Tab")


def download_file(page, scope, label):
    with page.expect_download() as download:
        find_button(scope, f"Download {label}").click()
    download.value.save_as(download.value.suggested_filename)
    return Path(download.value.suggested_filename)


def run_copied_command(page, scope, cli):
    find_button(scope, "Copy command").click()
    expect(page.locator("#toast")).to_contain_text("Copied: neurosim")
    return cli(*shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:], "--json").json


def list_parameters(path):
    return neurosim.load_model(path).network.to_json()


def test_copied_command_gives_the_pages_weights(open_page, cli):
    page = open_page("data=moons&hidden=3&b=fixed:s12/8,update_rounding=stochastic")
    find_button(page, "Step 16 rows").click()
    expect(find_part(page, "counter")).to_have_text("0.05")
    find_button(page, "Play").click()
    expect(find_part(page, "counter")).to_have_text(re.compile(r"^\d\d+$"))
    find_button(page, "Pause").click()
    find_button(page, "Step 16 rows").click()
    expect(find_part(page, "counter")).to_contain_text(".05")
    run = page.get_by_role("region", name="Run B")
    result = run_copied_command(page, run, cli)

    expect(find_part(page, "counter")).to_have_text(str(result["epochs"]))
    expect(run).to_contain_text(f"test {result['test']['accuracy']:.1%}")
    expected = list_parameters("model.npz")
    output_weights = [*expected["connections"][1]["weights"][0], *expected["layers"]["y"]["bias"]]
    codes = [str(round(weight * 2**8)) for weight in output_weights]
    expect(page.locator("table.step td:last-child .raw")).to_have_text(codes)
    assert list_parameters(download_file(page, run, "Model")) == expected


def test_settings_survive_an_error_and_a_reload(open_page, cli):
    page = open_page()
    run = page.get_by_role("region", name="Run B")
    run.get_by_role("slider").fill("12")
    expect(run.get_by_label("Specification")).to_have_value("fixed:s12/8")
    enter_value(page, "Learning rate", "-1")
    expect(page.get_by_role("alert")).to_have_text(cli("train", "moons", "--rate", "-1").err)
    expect(find_button(page, "Play")).to_be_disabled()
    page.reload()
    expect(run.get_by_label("Specification")).to_have_value("fixed:s12/8")
    enter_value(page, "Learning rate", "0.25")
    expect(find_part(page, "summary")).to_contain_text("rate 0.25")
    expect(page.locator("#error")).to_be_empty()


def test_every_lesson_starts_and_steps(open_page):
    page = open_page()
    lessons = find_part(page, "lesson")
    expect(lessons).to_have_value("0")
    for index in range(lessons.locator("option").count() - 1):
        lessons.select_option(str(index))
        expect(find_part(page, "counter")).to_have_text("0")
        find_button(page, "Step 1 epoch").click()
        expect(find_part(page, "counter")).to_have_text("1")
        expect(page.locator("#error")).to_be_empty()


def test_placed_points_are_learned(open_page):
    page = open_page("data=points:clouds&rule=perceptron")
    run = page.get_by_role("region", name="Run A")
    find_button(page, "Clear").click()
    expect(find_part(page, "caption")).to_contain_text("at least two classes")
    plot = run.get_by_role("application")
    plot.click(position={"x": 70, "y": 60})
    plot.click(position={"x": 80, "y": 150})
    find_button(page, "Place B").click()
    for key in ("ArrowRight", "ArrowRight", "Enter", "ArrowRight", "ArrowUp", "Enter"):
        plot.press(key)
    expect(find_part(page, "summary")).to_contain_text("4 rows to train")
    plot.press(" ")
    expect(find_button(page, "Finished")).to_be_visible()
    expect(run).to_contain_text("accuracy 100.0%")
    assert download_file(page, run, "Points").read_text().endswith("0.1,0.0,B\n0.15,0.05,B\n")


def test_uploaded_names_and_labels_stay_text(open_page):
    page = open_page()
    rows = [f"{index},{index % 3},{index % 5},<b id=markup>{index % 2}" for index in range(8)]
    Path("<u>table.csv").write_text("\n".join(["<u>a,b,c,class", *rows]))
    expect(find_part(page, "summary")).to_contain_text("moons")
    find_part(page, "file").set_input_files("<u>table.csv")
    expect(find_part(page, "summary")).to_contain_text("<u>table.csv: 8 rows")
    expect(find_part(page, "legend").first).to_contain_text("<b id=markup>1")
    assert page.locator("#markup, u").count() == 0


def test_two_tabs_keep_separate_runs(open_page):
    first, second = open_page("data=xor&rule=perceptron"), open_page("data=iris")
    find_button(first, "Step 1 row").click()
    find_button(second, "Step 16 rows").wait_for()
    find_button(second, "Step 1 epoch").click()
    find_button(first, "Step 1 epoch").click()
    find_button(first, "Step 1 row").click()
    expect(find_part(first, "counter")).to_have_text("1.25")
    expect(find_part(second, "counter")).to_have_text("1")
    expect(find_part(first, "findings").first).to_contain_text("not linearly separable")


def test_circuit_remembers_and_follows_edits(open_page, cli):
    page = open_page("view=circuits&example=memory_loop&inputs=0,0")
    firing = page.locator(".neuron.firing:not(.input)")
    # `set` is on for tick 0 only, and the neuron then keeps itself firing.
    for name in ("set", "Tick", "set", "Tick", "Tick", "Tick"):
        find_button(page, name).click()
    expect(find_part(page, "counter")).to_have_text("3")
    expect(firing).to_have_count(1)
    enter_value(page, "Weight from memory to memory", "0.5")
    expect(firing).to_have_count(0)
    enter_value(page, "Threshold of memory", "0.5")
    expect(firing).to_have_count(1)
    enter_value(page, "Delay from memory to memory", "0")
    expect(page.get_by_role("alert")).to_contain_text("has no delay")
    enter_value(page, "Delay from memory to memory", "2")
    expect(page.locator("#error")).to_be_empty()
    for label in ("Network", "Inputs"):
        download_file(page, page, label)
    assert run_copied_command(page, page, cli)["signals"]["memory"] == [[0], [1], [0], [1]]
    page.reload()
    expect(page.get_by_label("Delay from memory to memory")).to_have_value("2")


def test_network_file_opens_as_a_circuit(open_page):
    page = open_page("view=circuits")
    Path("own.toml").write_text('[layers."<u>on"]\nsize = 1\nbias = 1\n')
    expect(page.get_by_label("Threshold of heat")).to_be_visible()
    find_part(page, "file").set_input_files("own.toml")
    expect(page.get_by_label("Threshold of <u>on")).to_have_value("-1")
    find_button(page, "Tick").click()
    expect(page.locator(".neuron.firing")).to_contain_text("<u>on")


def test_machine_learns_a_drawing(open_page):
    page = open_page("view=machine")
    expect(find_part(page, "response")).to_have_text("X")  # a sum of 0 fires the response unit
    find_button(page, "Clear").click()
    expect(find_part(page, "unit-caption")).to_have_text(re.compile("^0 of 512"))
    box = find_part(page, "retina").bounding_box()
    page.mouse.move(box["x"] + 60, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 220, steps=4)
    page.mouse.up()
    find_button(page, "Teach as E").click()
    expect(find_part(page, "response")).to_have_text("E")
    # The perceptron rule turns the potentiometer of each active unit, and no other.
    active_count = find_part(page, "unit-caption").inner_text().split()[0]
    expect(find_part(page, "outcome")).to_contain_text(f"so {active_count} potentiometers turned")
    find_button(page, "Teach as E").click()
    expect(find_part(page, "outcome")).to_contain_text("nothing turned")
    find_button(page, "Play").click()
    expect(find_part(page, "lessons")).to_have_text(re.compile(r"^([5-9]|\d\d+)$"))


@pytest.mark.parametrize("view", ["learning", "circuits", "machine"])
def test_view_fits_a_narrow_window_and_labels_its_controls(open_page, view):
    page = open_page(f"view={view}")
    page.set_viewport_size({"width": 360, "height": 740})
    page.locator("main:visible :is(.scores b, .neuron, .meter)").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    controls = page.locator("main:visible :is(input, select):not([type=file])")
    assert controls.evaluate_all("all => all.every(each => each.labels.length || each.ariaLabel)")
