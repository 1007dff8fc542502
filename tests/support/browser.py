"""A real headless Chromium, or with TEST_BROWSER=firefox a Firefox. One serves all tests."""

import os
from contextlib import suppress

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By

from tests.support.processes import eventually, free_port, require

FLAGS = (
    "--headless",
    "--incognito",  # Its storage is in memory, where a busy disk cannot stall it.
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
)
# The number that each video's current picture shows, read from its pixels.
SHOWN = """
return [...document.querySelectorAll("video")].map((video) => {
  const pen = Object.assign(document.createElement("canvas"), { width: 64, height: 64 }).getContext("2d");
  pen.drawImage(video, 0, 0, 64, 64);
  const bit = (n) => (pen.getImageData((n % 8) * 8 + 4, (n >> 3) * 16 + 8, 1, 1).data[0] > 120) << n;
  return [...Array(12).keys()].reduce((sum, n) => sum + bit(n), 0);
});
"""


class Browser:
    @property
    def text(self):
        return self.find_element(By.TAG_NAME, "body").text

    def sees(self, text):
        try:
            eventually(lambda: text in self.text)
        except AssertionError:
            raise AssertionError(f"{text!r} never came. The page says:\n{self.text}") from None

    def loses(self, text):
        try:
            eventually(lambda: text not in self.text)
        except AssertionError:
            raise AssertionError(f"{text!r} never went. The page says:\n{self.text}") from None

    def element(self, xpath):
        return eventually(lambda: self.find_elements(By.XPATH, xpath))[0]

    def each(self, selector, expression="element.innerText"):
        """What a JavaScript expression says of each element that a CSS selector finds."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((element) => {expression})"
        return self.execute_script(script, selector)

    def actions(self):
        return webdriver.ActionChains(self, duration=0)

    def double_click(self, xpath):
        self.actions().double_click(self.element(xpath)).perform()

    def choose(self, menu, value):
        self.click(f"//select[@id='{menu}' and not(@disabled)]/option[@value='{value}' or .='{value}']")

    def out_of_reach(self, width):
        """At that width, the controls that lie beyond the screen's sides or are squeezed to nothing."""
        self.resize(width)
        fits = "(box) => box.left >= 0 && box.right <= innerWidth && box.width >= 12"
        selector = "a, button, input, select, video, #timeline"
        return list(
            filter(
                None, self.each(selector, f"!({fits})(element.getBoundingClientRect()) && element.outerHTML")
            )
        )

    def click(self, xpath):
        """Wait until there is such an element that takes a click."""

        def attempt():
            for element in reversed(self.find_elements(By.XPATH, xpath)):
                with suppress(WebDriverException):
                    if element.is_enabled():
                        element.click()
                        return True
            return False

        eventually(attempt)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()


class Chromium(Browser, webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = require("chromium")
        options.timeouts = {"script": 90_000}
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        for flag in (*FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):
            options.add_argument(flag)
        super().__init__(options, webdriver.ChromeService(require("chromedriver"), port=free_port()))

    def resize(self, width, height=900):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def reset(self):
        """Returns the page's errors."""
        origin = self.execute_script("return location.origin")
        self.execute_script("try { sessionStorage.clear() } catch {}")
        self.get("about:blank")
        self.execute_cdp_cmd(
            "Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "local_storage"}
        )
        self.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        return [entry for entry in self.get_log("browser") if entry["source"] != "network"]


class Firefox(Browser, webdriver.Firefox):
    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.binary_location, options.enable_bidi = require("firefox"), True
        options.timeouts, options.unhandled_prompt_behavior = {"script": 90_000}, "accept"
        options.add_argument("--headless")
        options.set_preference("network.dns.disabled", True)
        options.set_preference("network.proxy.type", 0)
        super().__init__(options, webdriver.FirefoxService(require("geckodriver"), port=free_port()))
        self._errors = []
        self.script.add_javascript_error_handler(lambda error: self._errors.append(error.text))
        self.resize(1280)

    def resize(self, width, height=900):
        viewport = {"width": width, "height": height}
        self.browsing_context.set_viewport(context=self.current_window_handle, viewport=viewport)

    def reset(self):
        self.execute_script("try { localStorage.clear(); sessionStorage.clear() } catch {}")
        self.get("about:blank")
        self.resize(1280)
        errors, self._errors = self._errors, []
        return errors


def open_browser():
    return {"chromium": Chromium, "firefox": Firefox}[os.environ.get("TEST_BROWSER", "chromium")]()


@pytest.fixture(scope="session")
def shared_browser():
    with open_browser() as opened:
        yield opened


@pytest.fixture
def browser(shared_browser):
    """Each test leaves it as new, and fails if the page threw an error or broke its own policy."""
    yield shared_browser
    assert shared_browser.reset() == []
