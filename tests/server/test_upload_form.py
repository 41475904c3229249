import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainshed.errors import RequestError
from rainshed.server.uploads.form import Form

SORT = "multipart/form-data; boundary=edge"
OPENING = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="big_1"\r\n\r\n'


@given(st.lists(st.sampled_from([b"\r\n", b"--", b"edg", b"x", b"\r"])), st.integers(1, 40))
def test_a_form_gives_the_same_bytes_however_it_is_cut(pieces, size):
    content = b"".join(pieces)
    body = (OPENING + content + b"\r\n") * 2 + b"--edge--\r\n"
    chunks = (body[start : start + size] for start in range(0, len(body), size))
    form = Form(SORT, chunks)
    assert [(part.filename, b"".join(part.blocks)) for part in form] == [("big_1", content)] * 2


@pytest.mark.parametrize(
    "body", [b"x" * 20, b"--edge\r\n\0:\r\n", b"--edge\r\nA: " + b"x" * 9000], ids=len
)
def test_a_malformed_form_is_refused(body):
    with pytest.raises(RequestError, match="malformed"):
        list(Form(SORT, iter([body])))
