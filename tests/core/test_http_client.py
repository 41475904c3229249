import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from rainshed import http_client
from rainshed.deployments.prefect_password import CLIENT_VARIABLE
from rainshed.deployments.running_services import prefect_answers, prefect_refuses
from rainshed.errors import BadInputError, PassingError
from rainshed.feeds import remote

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
# The example of RFC 7617, section 2.
LOGIN, BASIC = "Aladdin:open%20sesame", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="


def redirect(location, more=b""):
    head = b"HTTP/1.1 302 Found\r\nContent-Length: 0\r\nConnection: close\r\n"
    return head + more + b"Location: " + location.encode() + b"\r\n\r\n"


@pytest.fixture
def serve():
    """Start a server that sends these responses in turn. Return its address and its requests."""

    def answer(listener, responses, requests):
        for response in responses:
            with suppress(OSError), listener.accept()[0] as client:
                requests.append(client.recv(2**16).decode())
                client.sendall(response)

    def start(*responses):
        listener, requests = listeners.enter_context(socket.create_server(("127.0.0.1", 0))), []
        threading.Thread(target=answer, args=[listener, responses, requests], daemon=True).start()
        return f"127.0.0.1:{listener.getsockname()[1]}", requests

    with ExitStack() as listeners:
        yield start


def download(url, **more):
    return b"".join(remote.download(url, **more))


def test_a_password_follows_redirects_only_within_its_server(serve):
    other, at_other = serve(OK)
    first, at_first = serve(redirect("/é b"), redirect(f"http://{other}/c"))
    assert download(f"http://{LOGIN}@{first}/a") == b"ok"
    assert at_first[1].startswith("GET /%C3%A9%20b HTTP/1.1")
    assert all(f"Authorization: {BASIC}\r\n" in each for each in at_first)
    assert "authorization" not in at_other[0].lower()
    assert "User-Agent: Rainshed\r\n" in at_other[0]


def test_a_redirects_cookie_is_sent_back(serve):
    address, requests = serve(redirect("/b", b"Set-Cookie: session=1\r\n"), OK)
    assert download(f"http://{address}/a") == b"ok"
    assert "Cookie: session=1\r\n" in requests[1]


@pytest.mark.parametrize("location", ["/out/b", "/in/../out/b", "/in/%2e%2e/out/b"])
def test_a_redirect_cannot_leave_the_allowed_places(serve, location):
    address, requests = serve(redirect(location))
    with pytest.raises(BadInputError, match="outside the places"):
        download(f"http://{address}/in/a", allowed=remote.AllowedPlaces([f"http://{address}/in"]))
    assert len(requests) == 1


@pytest.mark.parametrize(
    "responses",
    [[redirect("/again")] * 10, [redirect("file:///absent")], [redirect("http://me:s3cret@[/")]],
)
def test_a_redirect_that_leads_nowhere_is_refused(serve, responses):
    with pytest.raises(BadInputError, match="check the URL") as caught:
        download(f"http://{serve(*responses)[0]}/a")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "whole",
    [OK, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n"],
    ids=["sized", "chunked"],
)
def test_a_response_that_is_cut_off_anywhere_is_a_transient_error(serve, whole, caplog):
    cuts = [whole[:length] for length in range(len(whole) - 2)]
    address, _ = serve(*cuts, whole)
    for _ in cuts:
        with pytest.raises(PassingError):
            download(f"http://{address}/a?token=s3cret")
    assert download(f"http://{address}/a") == b"ok"
    assert "s3cret" not in caplog.text


def test_an_s3_download_follows_no_http_redirect(serve):
    other, at_other = serve(OK)
    # botocore takes a redirect for a wrong region, and asks the same endpoint again.
    endpoint, _ = serve(*[redirect(f"http://{other}/b", b"x-amz-bucket-region: eu-west-1\r\n")] * 9)
    login = remote.Login(anonymous=True, endpoint=f"http://{endpoint}")
    with pytest.raises(PassingError):
        download("s3://bucket/a", login=login)
    assert at_other == []


def test_prefect_is_asked_with_its_password_and_through_redirects(serve, monkeypatch):
    monkeypatch.setenv(CLIENT_VARIABLE, "Aladdin:open sesame")
    address, requests = serve(redirect("/b"), OK, OK.replace(b"200 OK", b"401 No"), b"")
    assert prefect_answers(f"http://{address}/api")
    assert f"Authorization: {BASIC}\r\n" in requests[1]
    assert prefect_refuses(f"http://{address}/api")
    assert not prefect_answers(f"http://{address}/api")


def test_a_closed_port_is_unreachable():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(remote.UnreachableError, match="refused"):
            download(f"http://127.0.0.1:{unheard.getsockname()[1]}/a")


def test_a_listing_is_read_in_its_own_character_set(serve):
    head = b"HTTP/1.0 200 OK\r\nContent-Type: text/html; charset=ISO-8859-1\r\n\r\n"
    address, _ = serve(head + b'<a href="\xe9.bin">')
    assert [entry.name for entry in remote.listing(f"http://{address}")] == ["é.bin"]


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
def test_the_environments_proxy_serves_all_but_loopback(serve, monkeypatch, variable):
    (proxy, proxied), (near, direct), (far, _) = serve(OK), serve(OK), serve()
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv(variable, f"{LOGIN}@{proxy}")
    assert download(f"http://{near}/a") == b"ok"
    assert (len(direct), proxied) == (1, [])
    monkeypatch.setattr(http_client, "is_loopback", lambda host: False)
    assert download(f"http://me:s3cret@{far}/a") == b"ok"
    assert proxied[0].startswith(f"GET http://{far}/a HTTP/1.1")
    assert f"Proxy-Authorization: {BASIC}\r\n" in proxied[0]
