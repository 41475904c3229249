"""The command of a PIPE or an EXEC, before a product's text is put in."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rainshed.errors import RuleError
from rainshed.rules.routing.actions import Action, Execute, NoOp, Option, Pipe
from rainshed.rules.routing.confinement import confined_command
from rainshed.rules.routing.templates import Match, Template


@dataclass(frozen=True)
class CommandTemplate:
    """Makes a command's action from a match. It runs in `folder`, if its table has one."""

    kind: type[Pipe | Execute]
    words: Sequence[Template]
    options: tuple[Option, ...]
    once: bool = False
    folder: str = ""

    def __post_init__(self) -> None:
        if not self.words[0].is_fixed_at_first:
            raise RuleError("A product may not choose the program. Name it, or its folder.")

    def __call__(self, match: Match) -> Action:
        action = confined_command(self.kind, self.words, self.options, match)
        if isinstance(action, NoOp):
            return action
        in_folder = ("env", "-C", self.folder, "--") if self.folder else ()
        return replace(action, words=(*in_folder, *action.words), once=self.once)

    def missing_program(self, data_folder: Path) -> str | None:
        """Return the program's name or full path if it could not be run, as far as can be told."""
        if not (program := self.words[0].fixed_text):
            return None
        if os.sep in program:
            program = str(data_folder / self.folder / program)
        return None if shutil.which(program) else program
