"""Helpers that drive a report in Chromium."""

import shutil
import subprocess
from pathlib import Path

AXE_VERSION = "4.14.2"
CHROMIUM_ARGUMENTS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
DEVICES = {
    "desktop": {"viewport": {"width": 1100, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
}


def install_axe():
    """Return the source of axe-core, installed from npm into .tools on first use, or None if that needs npm."""
    directory = Path(__file__).parents[2] / ".tools" / f"axe-core-{AXE_VERSION}"
    script = directory / "node_modules" / "axe-core" / "axe.min.js"
    if not script.exists():
        if not shutil.which("npm"):
            return None
        options = [
            "--prefix",
            directory,
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--no-update-notifier",
        ]
        subprocess.run(["npm", "install", *options, f"axe-core@{AXE_VERSION}"], check=True, timeout=300)
    return script.read_text(encoding="utf-8")


class ReportPage:
    """A page in an offline browser context. `errors` collects its errors, dialogs and network requests."""

    def __init__(self, browser, path, device):
        self.page = browser.new_context(offline=True, **DEVICES[device]).new_page()
        self.page.set_default_timeout(120_000)
        self.url, self.has_touch, self.errors = path.as_uri(), device == "phone", []
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("dialog", lambda dialog: self.errors.append(dialog.message))
        self.page.on(
            "request", lambda request: request.url.startswith("http") and self.errors.append(request.url)
        )
        self.page.goto(self.url)
        self.wait_until_rendered()

    def wait_until_rendered(self):
        self.page.wait_for_selector("body[aria-busy=false]", state="attached")

    def go_to_fragment(self, fragment):
        self.page.evaluate(
            """(fragment) => new Promise((resolve) => {
                addEventListener("popstate", resolve, { once: true });
                location.hash = `${fragment}&visit=${performance.now()}`;
            })""",
            fragment,
        )
        self.wait_until_rendered()

    def go_back(self):
        self.page.go_back()
        self.wait_until_rendered()

    def activate(self, locator, **options):
        """Tap `locator` on a phone, and click it on a desktop."""
        (locator.tap if self.has_touch else locator.click)(**options)
        self.wait_until_rendered()

    def select_option(self, name, value):
        self.page.locator(f"select[name={name}]").first.select_option(value)
        self.wait_until_rendered()

    def get_menu_values(self, name):
        return set(
            self.page.locator(f"select[name={name}]").evaluate_all(
                "(menus) => menus.map((menu) => menu.value)"
            )
        )

    def get_chart_texts(self, figure):
        return self.page.locator(f"#{figure} svg text").all_text_contents()

    def get_subject(self, figure):
        return self.page.text_content(f"#{figure} .subject")

    def get_readout(self, figure):
        return self.page.inner_text(f"#{figure} .readout")

    def get_table_rows(self, selector):
        return self.page.locator(f"{selector} tbody").evaluate_all(
            "(rows) => rows.map((row) => [...row.querySelectorAll('td')].map((cell) => cell.textContent))"
        )

    def list_rendered_figures(self):
        """Return the ids of the figures that have selectable marks and no invalid coordinates."""
        return self.page.evaluate("""() => [...document.querySelectorAll("figure")]
            .filter((figure) => figure.querySelector(".selectable_marks > path"))
            .filter((figure) => !/NaN|undefined/.test(figure.innerHTML))
            .map((figure) => figure.id)""")

    def search(self, query):
        """Return the rows that `query` finds."""
        self.page.fill("#query", query)
        return self.get_table_rows("#matches")

    def open_profile(self, query):
        self.search(query)
        self.activate(self.page.locator("#matches td button").first)

    def download(self, figure, action):
        with self.page.expect_download() as download:
            self.activate(self.page.locator(f"#{figure} [data-action={action}]"))
        return download.value.path()
