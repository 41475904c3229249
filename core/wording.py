"""Phrases that the terminal and Prefect's logs share."""

from collections.abc import Mapping
from typing import Any


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def outcome_detail(file: Mapping[str, Any]) -> str:
    return str(file["reason"] or f"{counted(file['items'], 'item')} in {file['dataset']}")
