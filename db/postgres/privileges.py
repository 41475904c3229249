"""Running Postgres for root, which it refuses to run as, in folders that only root may enter."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rainshed.errors import ServiceError

NOBODY = 65534


@dataclass(frozen=True, slots=True)
class SystemAccount:
    """A way to run Postgres: the `prefix` for its commands, and the `owner` of its files."""

    name: str
    prefix: tuple[str, ...]
    owner: int

    def take_over(self, folder: Path) -> None:
        """Change a folder's owner to this account, since another may have been used last time."""
        if folder.stat().st_uid == self.owner:
            return
        # The top comes last, so that an interrupted change is taken up again.
        for parent, folders, files in os.walk(folder):
            for name in folders + files:
                os.lchown(Path(parent, name), self.owner, self.owner)
        os.chown(folder, self.owner, self.owner)


def _nobody_with(capability: str) -> SystemAccount:
    prefix = (
        "setpriv",
        f"--reuid={NOBODY}",
        f"--regid={NOBODY}",
        "--clear-groups",
        "--no-new-privs",
        # Without this bit access(2), which Postgres uses on its programs, ignores capabilities.
        "--securebits=+no_setuid_fixup",
        f"--inh-caps=+{capability}",
        f"--ambient-caps=+{capability}",
    )
    return SystemAccount(f"setpriv with {capability}", prefix, NOBODY)


# In order of preference. A stock Docker container allows only the last.
WAYS_TO_DROP_ROOT = (
    SystemAccount(
        "unshare", ("unshare", "--user", f"--map-user={NOBODY}", f"--map-group={NOBODY}"), 0
    ),
    _nobody_with("dac_read_search"),
    _nobody_with("dac_override"),
)


def choose_account(folder: Path, programs: Path) -> SystemAccount:
    """Return the caller's own account or, for root, the first that can reach both folders."""
    if os.geteuid() != 0:
        return SystemAccount("the caller", (), os.geteuid())
    refusals = []
    for account in WAYS_TO_DROP_ROOT:
        probe = [*account.prefix, "test", "-x", str(folder), "-a", "-x", str(programs / "postgres")]
        try:
            outcome = subprocess.run(probe, capture_output=True, text=True, errors="replace")
        except OSError as error:
            refusals.append(f"{account.name}: {error.strerror}")
            continue
        if outcome.returncode == 0:
            return account
        cause = outcome.stderr.strip() or f"cannot reach {folder} or {programs}"
        refusals.append(f"{account.name}: {cause}")
    raise ServiceError(
        "Postgres does not run as root, and no way to drop root works here "
        f"({'; '.join(refusals)}). Run Rainshed as an ordinary user, install util-linux, "
        "or give Rainshed the URL of an existing server."
    )
