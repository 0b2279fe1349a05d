"""A headless Firefox, from conda-forge like the sandbox's programs."""

import contextlib
import os
from pathlib import Path

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.common.by import By

from tests.e2e.harness.waiting import eventually
from volcano_py.sandbox import tools

LAPTOP, PHONE = (1280, 800), (390, 800)
# Firefox's package leaves its libraries to the system, which may have none.
_PACKAGES = ("firefox=157.0", "geckodriver=0.37.1", "gtk3=3.24.43", "alsa-lib=1.2.14")
_NOT_YET = (
    exceptions.NoSuchElementException,
    exceptions.StaleElementReferenceException,
    exceptions.ElementClickInterceptedException,
    exceptions.ElementNotInteractableException,
)


@contextlib.contextmanager
def firefox(folder):
    programs = tools.install(*_PACKAGES)
    options = webdriver.FirefoxOptions()
    options.binary_location = str(programs / "FirefoxApp" / "firefox")
    options.add_argument("-headless")
    options.enable_bidi = True
    for name, value in {
        "network.dns.disabled": True,  # So it reaches nothing but the address that it is given.
        "network.proxy.type": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
    }.items():
        options.set_preference(name, value)
    environment = os.environ | {
        "HOME": str(folder),
        "LD_LIBRARY_PATH": str(programs.parent / "lib"),
        "FONTCONFIG_PATH": str(programs.parent / "etc" / "fonts"),
    }
    service = webdriver.FirefoxService(str(programs / "geckodriver"), env=environment)
    with webdriver.Firefox(options, service) as driver:
        browser = Browser(driver, folder)
        browser.resize(LAPTOP)
        yield browser


class Browser:
    """Each method waits for what it needs, since the page is drawn again as the cluster changes."""

    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = Path(downloads)

    def resize(self, size):
        """A window cannot be as narrow as a phone, but its viewport can."""
        viewport = {"width": size[0], "height": size[1]}
        context = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=context, viewport=viewport)

    def go(self, route):
        self.run("location.hash = arguments[0]", f"#/{route}")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.innerText)"
        return self.run(script, selector)

    def shows(self, *texts):
        def check():
            page = self.texts("body")[0]
            assert all(text in page for text in texts), page
            return page

        return eventually(check)

    def click(self, text, within="body"):
        path = f".//*[self::a or self::button][normalize-space()='{text}']"
        self._use(within, lambda part: part.find_element(By.XPATH, path).click())

    def type(self, selector, keys):
        self._use(selector, lambda field: field.send_keys(keys))

    def choose(self, name, value):
        self._use(f"select[name={name}] option[value='{value}']", lambda option: option.click())

    def _use(self, selector, act):
        def attempt():
            with contextlib.suppress(*_NOT_YET):
                act(self.driver.find_element(By.CSS_SELECTOR, selector))
                return True

        eventually(attempt)
