"""Fail if a page of a built site, or a table or formula on it, is cut off in a browser that is 390 px wide.

Usage: check_layout.py SITE [PAGE...]. It needs Chromium or Chrome, on the PATH or named by $CHROMIUM.
"""

import json
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote

SECONDS_PER_PAGE = 180
FLAGS = [
    "--headless",
    "--hide-scrollbars",  # as on a phone, where they take no room
    "--no-sandbox",  # which root and containers cannot have; the browser opens only our own pages
    "--no-first-run",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
]


def find_browser() -> str | None:
    names = (
        [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else ["chromium", "chromium-browser", "google-chrome"]
    )
    return next(filter(None, map(shutil.which, names)), None)


class Handler(SimpleHTTPRequestHandler):
    """Serves the site, check_layout.html and the list of pages, and collects each page's faults."""

    def __init__(self, *args: Any, site: Path, pages: list[str], results: queue.Queue):
        self.pages, self.results = pages, results
        super().__init__(*args, directory=str(site))

    def reply(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        if self.path == "/.check":
            self.reply(Path(__file__).with_suffix(".html").read_bytes())
        elif self.path == "/.pages":
            self.reply(json.dumps([quote(f"/{page}") for page in self.pages]).encode())
        else:
            super().do_GET()

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(b"")
        self.results.put(messages)

    def log_message(self, *args: Any) -> None:
        pass


def layout_faults(browser: str, site: Path, pages: list[str]) -> dict[str, list[str]]:
    """What is cut off on each of `pages`, which one browser loads in turn."""
    results: queue.Queue = queue.Queue()
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, site=site, pages=pages, results=results)) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [browser, *FLAGS, f"--user-data-dir={profile}", f"http://127.0.0.1:{server.server_port}/.check"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                return {page: results.get(timeout=SECONDS_PER_PAGE) for page in pages}
            except queue.Empty:
                sys.exit(f"{browser} loaded no page in {SECONDS_PER_PAGE} seconds")
            finally:
                process.terminate()
                server.shutdown()


def check_layout(site: Path, pages: list[str]) -> None:
    browser = find_browser()
    if browser is None:
        sys.exit("This check needs Chromium or Chrome. Install one, as by `apt install chromium`, or set CHROMIUM.")
    pages = pages or sorted(page.relative_to(site).as_posix() for page in site.rglob("*.html"))
    if not pages:
        sys.exit(f"{site} has no pages. Run `make docs` first.")
    faults = [f"{page}: {fault}" for page, faults in layout_faults(browser, site, pages).items() for fault in faults]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(pages)} pages, nothing cut off at 390 px")


if __name__ == "__main__":
    check_layout(Path(sys.argv[1]), sys.argv[2:])
