"""The process that runs the site's ldmd.conf."""

import logging
import threading

from rainshed.config.settings import Settings
from rainshed.deployments.child import run_child
from rainshed.feeds.ldm.service import run_ldm


def main(stopping: threading.Event) -> None:
    logging.getLogger("rainshed.feeds.ldm").setLevel(logging.INFO)
    run_ldm(Settings.in_force(), stopping)


if __name__ == "__main__":
    run_child(main)
