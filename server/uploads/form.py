"""A streaming parser of multipart forms."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from rainshed.errors import RequestError

_MOST_TEXT_BYTES = 8192
HOW = "Send multipart/form-data, as `curl -F file=@NAME` does."


class FormField(NamedTuple):
    """One field of a form. Its `blocks` can be read only until the next part is asked for."""

    name: str
    filename: str | None
    blocks: Iterator[bytes]

    def text(self) -> str:
        content = b""
        for block in self.blocks:
            if len(content := content + block) > _MOST_TEXT_BYTES:
                raise RequestError(f"The field {self.name} is far too long. Shorten it.")
        return content.decode(errors="replace")


class Form:
    """An iterable of a form's parts, which reads the body only as they are consumed."""

    def __init__(self, content_type: str, chunks: Iterator[bytes]) -> None:
        sort, options = parse_options_header(content_type)
        if sort.lower() != b"multipart/form-data" or not options.get(b"boundary"):
            raise RequestError(f"The request is not a form with files. {HOW}")
        self._chunks = chunks
        self._disposition = b""
        self._has_ended = False
        # For each part: its Content-Disposition, its blocks, and None.
        self._parsed: deque[bytes | None] = deque()
        try:
            self._parser = MultipartParser(
                options[b"boundary"],
                {
                    "on_header_field": lambda data, start, end: self._header(data[start:end]),
                    "on_header_value": lambda data, start, end: self._header(data[start:end], True),
                    "on_header_end": self._end_header,
                    "on_headers_finished": self._begin_content,
                    "on_part_data": lambda data, start, end: self._parsed.append(data[start:end]),
                    "on_part_end": lambda: self._parsed.append(None),
                    "on_end": self._end,
                },
            )
        except FormParserError as error:
            raise _malformed(error) from None
        self._field = self._value = b""

    def __iter__(self) -> Iterator[FormField]:
        while (disposition := self._next()) is not None:
            _, options = parse_options_header(disposition)
            name, filename = options.get(b"name", b""), options.get(b"filename")
            blocks = iter(self._next, None)
            yield FormField(
                name.decode(errors="replace"),
                None if filename is None else filename.decode(errors="surrogateescape"),
                blocks,
            )
            deque(blocks, maxlen=0)

    def _next(self) -> bytes | None:
        while not self._parsed and not self._has_ended:
            if (chunk := next(self._chunks, None)) is None:
                raise RequestError("The form is malformed or cut off. Send it again.")
            try:
                self._parser.write(chunk)
            except FormParserError as error:
                raise _malformed(error) from None
        return self._parsed.popleft() if self._parsed else None

    def _header(self, piece: bytes, is_value: bool = False) -> None:
        if is_value:
            self._value += piece
        else:
            self._field += piece
        if len(self._field) + len(self._value) > _MOST_TEXT_BYTES:
            raise _malformed("a header is far too long")

    def _end_header(self) -> None:
        if self._field.strip().lower() == b"content-disposition":
            self._disposition = self._value
        self._field = self._value = b""

    def _begin_content(self) -> None:
        self._parsed.append(self._disposition)
        self._disposition = b""

    def _end(self) -> None:
        self._has_ended = True


def _malformed(cause: object) -> RequestError:
    return RequestError(f"The form is malformed ({cause}). {HOW}")
