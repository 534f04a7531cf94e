"""Headless Chromium, driven through the few WebDriver calls that the page's tests need."""

import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
DRIVER = shutil.which("chromedriver")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
TAB, ENTER, ESCAPE, END = "\ue004", "\ue007", "\ue00c", "\ue010"


class Browser:
    def __init__(self, port, profile):
        self._port, self._session = port, "/session"
        flags = [*FLAGS.split(), f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        options = {"goog:chromeOptions": {"binary": CHROMIUM, "args": flags}}
        self._session += (
            "/" + self.send_command("", capabilities={"alwaysMatch": options})["sessionId"]
        )

    def send_command(self, path, method="POST", **body):
        connection = HTTPConnection("127.0.0.1", self._port, timeout=120)
        try:
            payload = json.dumps(body) if method == "POST" else None
            connection.request(method, self._session + path, payload)
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        assert response.status == 200, value
        return value

    def open_page(self, path, width=1280):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.send_command(
            "/goog/cdp/execute", cmd="Emulation.setDeviceMetricsOverride", params=size
        )
        self.send_command("/url", url=path.absolute().as_uri())

    def evaluate_script(self, expression):
        return self.send_command("/execute/sync", script=f"return {expression}", args=[])

    def get_visible_texts(self, selector):
        """The text of each element that a reader can see."""
        elements = f"[...document.querySelectorAll({selector!r})]"
        return self.evaluate_script(
            f"{elements}.filter(e => e.checkVisibility()).map(e => e.innerText)"
        )

    def press_keys(self, keys):
        actions = [
            {"type": action, "value": key} for key in keys for action in ("keyDown", "keyUp")
        ]
        self.send_command("/actions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def read_console_errors(self):
        """Return the exceptions and CSP violations since the last call."""
        entries = self.send_command("/se/log", type="browser")
        return [entry["message"] for entry in entries if entry["level"] == "SEVERE"]

    def save_screenshot(self, path):
        path.write_bytes(base64.b64decode(self.send_command("/screenshot", method="GET")))

    def click_element(self, selector):
        (element,) = self.send_command("/element", using="css selector", value=selector).values()
        self.send_command(f"/element/{element}/click")


@contextmanager
def start_chromium(profile):
    with subprocess.Popen([DRIVER, "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            ports = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            browser = Browser(int(next(filter(None, ports))[1]), profile)
            try:
                yield browser
            finally:
                browser.send_command("", method="DELETE")
        finally:
            driver.terminate()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (CHROMIUM and DRIVER):
        pytest.skip("needs chromium and chromedriver")
    with start_chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser
