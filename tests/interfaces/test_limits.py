"""What is past a limit is refused, by a server whose memory is capped, and which then goes on answering."""

import gzip
import io
import json
import socket
import struct
import tarfile
import zipfile

import httpx
import pytest

from rayplex.client import Client, TooManyRequestsError
from tests.support.rayless import Rayless
from tests.tenancy.site import FROM_THE_PAGE, signed_in

WORKSPACE = "/api/v1/workspaces/default"
JOBS = f"{WORKSPACE}/clusters/default/jobs"
SUBMISSIONS = (JOBS, "/w/default/c/default/api/jobs/")
MIB = 2**20


@pytest.fixture(scope="module")
def http(rayless):
    return rayless.session(rayless.token)


def answer_to(rayless, start, filler=b"", times=0):
    """For a request that is never finished."""
    url = httpx.URL(rayless.server)
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        try:
            connection.sendall(start.encode())
            for _ in range(times):
                connection.sendall(filler)
        except ConnectionError:
            pass
        return connection.recv(1000).decode()


@pytest.mark.parametrize(
    ("target", "size"),
    [
        (f"POST {JOBS}", MIB),
        (f"PUT {WORKSPACE}/packages/a.zip", 100 * MIB),
        ("PUT /w/default/c/default/api/packages/gcs/a.zip", 100 * MIB),
        ("PUT /api/v1/workspaces/packages/secrets/A", MIB),
        (f"PUT {WORKSPACE}/clusters/default/virtual-clusters/packages/a.zip", MIB),
    ],
)
def test_a_body_that_is_too_long_is_refused_before_it_is_sent(rayless, target, size):
    head = f"{target} HTTP/1.1\r\nauthorization: Bearer {rayless.token}\r\ncontent-length: {size + 1}\r\n\r\n"
    assert answer_to(rayless, head).startswith("HTTP/1.1 413")


def test_a_package_of_unstated_length_is_cut_off_and_leaves_nothing(rayless, http):
    refused = http.put(f"{WORKSPACE}/packages/a.zip", content=(bytes(MIB) for _ in range(101)))
    assert (refused.status_code, list(rayless.home.glob("packages/upload-*"))) == (413, [])


@pytest.mark.parametrize("start", ["GET /", "GET / HTTP/1.1\r\nlong: "])
def test_an_endless_line_or_header_is_refused(rayless, start):
    assert "larger than the limit of 64 KiB" in answer_to(rayless, start, b"a" * MIB, 1000)


@pytest.mark.parametrize("path", SUBMISSIONS)
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("[" * 49 + "]" * 49, "nested more than 50 deep"),
        ("[" * 400_000 + "]" * 400_000, "nested more than 50 deep"),
        (r'"a\u0000"', "runtime_env.x contains a NUL"),
        (r'{"\ud800": 1}', "not Unicode"),
        (str(2**63), "runtime_env.x is not a number between"),
        ("1e30", "not a number"),
        ("NaN", "not a number"),
    ],
    ids=lambda value: value[:12],
)
def test_values_that_could_not_be_stored_are_refused(http, path, value, cause):
    body = f'{{"entrypoint": "true", "runtime_env": {{"x": {value}}}}}'
    refused = http.post(path, content=body, headers={"content-type": "application/json"})
    assert refused.status_code == 400
    assert cause in refused.text


def test_values_just_within_the_limits_are_kept_whole(rayless, http):
    text = "\\u0000 😀 NaN 1e999 " + "[" * 60
    environment = {"x": json.loads("[" * 48 + "]" * 48), "y": 2**63 - 1}
    job = rayless.client.submit_job(text, runtime_env=environment, hold=True).submission_id
    stored = http.get(f"{SUBMISSIONS[1]}{job}").json()
    rayless.client.delete_job(job)
    assert (stored["entrypoint"], stored["runtime_env"]) == (text, environment)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"a: [{'1,' * 60_000}]", "more than 2000 keys"),
        (f"a: &a [{'1,' * 100}]\nb: [{'*a,' * 100}]", "expands past"),
        ("a: " + "b" * 200_000, "128 KiB"),
    ],
    ids=["keys", "aliases", "size"],
)
def test_the_console_parses_only_a_little_yaml(rayless, text, cause):
    form, url = {"entrypoint": "true", "runtime_env": text}, "/console/w/default/clusters/default/new-job"
    refused = signed_in(rayless, rayless.token).post(url, data=form, headers=FROM_THE_PAGE)
    assert cause in refused.json()["errors"]["runtime_env"]


def test_a_nul_in_the_url_is_refused(http):
    assert [http.get(url).status_code for url in (f"{JOBS}/a%00", f"{JOBS}?before=a%00")] == [400, 400]


def zip_listing(count, size=0, name=b"a"):
    """Only the index of a zip file."""
    entry = struct.pack("<4s12xLLLH16x", b"PK\1\2", 0, 0, size, len(name)) + name
    return entry * count + struct.pack("<4s8xLL2x", b"PK\5\6", len(entry) * count, 0)


def tar_claiming(kind, size):
    header = tarfile.TarInfo("a")
    header.type, header.size = kind, size
    return gzip.compress(header.tobuf(tarfile.GNU_FORMAT)) + gzip.compress(b"a" * MIB) * (size // MIB)


@pytest.mark.parametrize(
    ("name", "make", "status"),
    [
        ("a.zip", lambda: zip_listing(2, size=2**31 - 1), 413),
        ("a.zip", lambda: zip_listing(100_001), 413),
        ("a.zip", lambda: zip_listing(2_000_000), 413),
        ("a.zip", lambda: zip_listing(1, name=b"../a"), 400),
        ("a.zip", lambda: b"not a zip file", 400),
        ("a.tar.gz", lambda: tar_claiming(tarfile.REGTYPE, 3 * 2**30), 413),
        ("a.tar.gz", lambda: tar_claiming(tarfile.GNUTYPE_LONGNAME, 2**30), 413),
        ("a.tar.gz", lambda: tar_claiming(tarfile.XHDTYPE, 2**30), 413),
    ],
)
def test_an_archive_is_refused_by_what_it_would_unpack_to(http, name, make, status):
    refused = http.put(f"{WORKSPACE}/packages/{name}", content=make())
    assert (refused.status_code, refused.json()["error"]["message"].count("archive")) == (status, 1)


@pytest.mark.parametrize(("name", "mode"), [("a.tar.gz", "w:gz"), ("a.tgz", "w"), ("a.tar.xz", "w:xz"), ("a.zip", "")])
def test_an_archive_of_many_long_names_is_accepted(http, name, mode):
    content, names = io.BytesIO(), [f"{'földer/' * 30}{number}" for number in range(1000)]
    with tarfile.open(fileobj=content, mode=mode) if mode else zipfile.ZipFile(content, "w") as archive:
        for each in names:
            archive.addfile(tarfile.TarInfo(each)) if mode else archive.writestr(each, "")
    assert http.put(f"{WORKSPACE}/packages/{name}", content=content.getvalue()).status_code == 200


def test_one_users_flood_is_refused_and_others_are_served(tmp_path):
    with Rayless(tmp_path, RAYPLEX_RATE_LIMIT="10") as server:
        patient = server.user("ann")
        flooding = server.session(server.tokens["ann"])
        refused = next(each for _ in range(1000) if (each := flooding.get("/api/v1/me")).is_error)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert server.session(server.token).get("/api/v1/me").is_success
        hasty = Client(server.endpoint, server.tokens["ann"], timeout=0.9)
        with pytest.raises(TooManyRequestsError, match="ann has passed the limit of 10 requests a second"):
            list(iter(hasty.whoami, None))
        assert [patient.whoami().name for _ in range(5)] == ["ann"] * 5
