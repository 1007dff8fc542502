"""A real headless Chromium."""

import os
from contextlib import suppress

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By

from tests.support.processes import eventually, free_port, require

FLAGS = (
    "--headless",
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


class Browser(webdriver.Chrome):
    @property
    def text(self):
        return self.find_element(By.TAG_NAME, "body").text

    def sees(self, text):
        try:
            eventually(lambda: text in self.text)
        except AssertionError:
            raise AssertionError(f"{text!r} never came. The page says:\n{self.text}") from None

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
        webdriver.ActionChains(self).send_keys(*keys).perform()


def open_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = require("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in (*FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    return Browser(options, webdriver.ChromeService(require("chromedriver"), port=free_port()))


@pytest.fixture
def browser():
    with open_browser() as opened:
        yield opened
