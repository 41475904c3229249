"""Whether the flow run that this process is carrying out has been cancelled. Long work looks."""

import threading

cancelled = threading.Event()

WHY = "its run was cancelled"
