"""Receiving one upload and queueing or checking its files. This runs in a thread of its own."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from rainshed.catalog.remote_stores.transfers import FROM_A_STORE, STORE_ORIGIN
from rainshed.errors import RequestError
from rainshed.feeds.source_files import SourceFile
from rainshed.feeds.uploads.datasets import DatasetNames
from rainshed.feeds.uploads.intake import UploadBuilder, too_large
from rainshed.feeds.uploads.reports import Account, account_of
from rainshed.feeds.uploads.tables import Member
from rainshed.names import checked_dataset, storable
from rainshed.server.access import Caller
from rainshed.server.context import RequestContext
from rainshed.server.uploads.form import HOW, Form
from rainshed.tasks.standalone.dry_run import DryRunPool

_CHECK = ("check", "check_only", "check-only")
_YES, _NO = ("true", "1", "on", "yes"), ("false", "0", "off", "no", "")


@dataclass
class _UploadOptions:
    """The `dataset` and `check` options of an upload, from its query and its form."""

    caller: Caller
    names: DatasetNames
    dataset: str | None = None
    is_check: bool = False

    def note(self, name: str, text: str) -> None:
        text = text.strip()
        if name in _CHECK:
            if text.lower() not in (*_YES, *_NO):
                raise RequestError(f"{name} is {text[:50]!r}. Write true or false.")
            self.is_check |= text.lower() in _YES
        elif text:
            if self.dataset not in (None, text):
                raise RequestError("Two datasets are given. Give one, for all the files.")
            self.dataset = checked_dataset(text)
            self.caller.require_dataset(text)

    def dataset_of(self, member: Member) -> str | None:
        """Return a file's dataset, or None to let its content decide.

        Content decides only for a caller who may write to every dataset.
        """
        tied = self.caller.token.datasets if self.caller.token else ()
        dataset = self.dataset or self.names.by_underscore(member)
        if not dataset and (tied or self.caller.hidden):
            dataset = tied[0] if len(tied) == 1 else self.names.of_file_name(member.product.name)
        if dataset:
            self.caller.require_dataset(dataset)
        return dataset


def receive(
    context: RequestContext,
    dry_runs: DryRunPool,
    query: Iterable[tuple[str, str]],
    content_type: str,
    length: int,
    chunks: Iterator[bytes],
) -> int | Account:
    """Return the upload's id once its files are durable or, for a check, the result."""
    token = context.caller.require("upload")
    sender, most = token.name, int(context.settings.server.most_upload)
    most_sent = most + most // 100 + 2**16  # With room for the form's own lines.
    if length > most_sent:
        raise too_large(most)

    def counted() -> Iterator[bytes]:
        sent = 0
        for chunk in chunks:
            if (sent := sent + len(chunk)) > most_sent:
                raise too_large(most)
            yield chunk

    options = _UploadOptions(
        context.caller, DatasetNames(context.unfiltered_database, context.settings)
    )
    names = []
    origin = f"upload by {sender}"
    for name, text in query:
        if name == FROM_A_STORE:
            origin = STORE_ORIGIN + sender
        elif name in ("dataset", *_CHECK):
            options.note(name, text)
        else:  # A misspelt `check` would otherwise store what was only to be checked.
            raise RequestError(
                f"The parameter {name[:50]!r} is unknown. They are dataset and check."
            )
    with UploadBuilder(context.settings, most) as upload:
        upload.disk_space.require(length)
        for part in Form(content_type, counted()):
            if part.name in ("dataset", *_CHECK):
                options.note(part.name, part.text())
            elif part.name != "file":
                raise RequestError(
                    f"The field {part.name[:50]!r} is unknown. They are file, dataset and check."
                )
            elif path := _path_of(part.filename or ""):
                folder, _, name = path.rpartition("/")
                if options.is_check:
                    upload.use_temporary_store()
                upload.add(SourceFile(name, f"{origin}/{path}", part.blocks.__iter__, folder))
                names.append(storable(name))
            elif any(part.blocks):  # A browser sends an empty part if no file was chosen.
                raise RequestError(f"The field file has no file name. {HOW}")
        if not names:
            raise RequestError(f"The form has no file. {HOW}")
        upload.assign(options.dataset_of)
        title = names[0] + (f" and {len(names) - 1:,} more" if names[1:] else "")
        if not options.is_check:
            return upload.queue(
                context.unfiltered_database, name=title, sender=sender, token=token.digest
            )
        check = {"id": None, "name": title, "sender": sender, "received": datetime.now(UTC)}
        outcomes = context.without_paths(dry_runs.outcomes(upload))
        return account_of(check | {"notes": context.without_paths(upload.notes)}, outcomes)


def _path_of(filename: str) -> str:
    """Return a file's name, after its folders if the sender gave a plain relative path."""
    *folders, name = re.split(r"[/\\]", filename.strip())
    folders = [folder for folder in folders if folder != "."]
    if any(folder in ("", "..") or folder.endswith(":") for folder in folders):
        folders = []
    return "/".join([*folders, name.strip()]) if name.strip() else ""
