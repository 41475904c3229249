"""The process that runs the site's ldmd.conf."""

import logging
import threading

from rainshed.config.settings import Settings
from rainshed.feeds.ldm.service import run_ldm


def main(stopping: threading.Event) -> None:
    logging.getLogger("rainshed.feeds.ldm").setLevel(logging.INFO)
    run_ldm(Settings.in_force(), stopping)
