from pathlib import Path

import httpx
import pytest

from loaderlens.web.server import Server


def begin(client, sizes):
    return client.post(
        "/open/uploads", json={"files": [{"name": name, "size": size} for name, size in sizes]}
    )


def send(client, files, extra=b""):
    upload = begin(client, [(name, len(content)) for name, content in files]).json()["upload"]
    return client.post(f"/open/uploads/{upload}", content=b"".join(content for _, content in files) + extra)


def kept(server):
    return {path for path in Path(server.state.pool.scratch, "uploads").rglob("*") if path.is_file()}


def test_each_file_gets_its_own_bytes(client, server):
    files = [("d/a", b""), ("d/b", b"1" * 3_000_000), ("d/e/ü 1", b"22"), ("d/z", b"")]
    before = kept(server)
    assert send(client, files).status_code == 200
    assert sorted((path.name, path.read_bytes()) for path in kept(server) - before) == sorted(
        (name.rpartition("/")[2], content) for name, content in files
    )


@pytest.mark.parametrize(
    "name", ["../a.csv", "d/../../a.csv", "/a.csv", "d//a.csv", "..\\a.csv", "a\0.csv", ".", ""]
)
def test_a_name_that_could_leave_the_uploads_folder_is_refused(client, name):
    assert "cannot be the name" in begin(client, [(name, 1)]).json()["error"]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([("a.csv", 21 * 10**9)], "GB, and this has 21 GB. Type its path"),
        ([(f"d/{n}.png", 1) for n in range(200_001)], "may have 200,000 files, and this has 200,001"),
        ([("a.xlsx", 5)], "Save the sheet as CSV"),
        ([("a.csv", -1)], "greater than or equal to 0"),
    ],
    ids=["size", "count", "format", "negative"],
)
def test_what_cannot_be_opened_is_refused_before_it_is_sent(client, sizes, message):
    answer = begin(client, sizes)
    assert answer.status_code == 400 and message in answer.json()["error"]


def test_an_upload_that_does_not_match_its_list_leaves_nothing(client, server):
    before = kept(server)
    assert "longer than" in send(client, [("a.csv", b"1")], b"2").json()["error"]
    assert "could not be kept" in send(client, [("d/a", b"1"), ("d/a", b"2")]).json()["error"]
    upload = begin(client, [("a.csv", 5)]).json()["upload"]
    assert "ended early" in client.post(f"/open/uploads/{upload}", content=b"1").json()["error"]
    for gone in (upload, "../.."):
        assert "not there" in client.post("/open", json={"upload": gone}).json()["error"]
    assert kept(server) == before


def test_a_get_takes_neither_a_path_nor_code(client, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    (tmp_path / "a.py").write_text(code)
    page = client.get("/open", params={"path": tmp_path / "a.py", "source": tmp_path / "a.py", "code": code})
    assert page.status_code == 200 and str(tmp_path) not in page.text
    assert not (tmp_path / "ran").exists()


def test_a_source_that_fails_is_not_listed(client, server):
    before = dict(server.state.library.opened)
    assert client.post("/open", json={"code": "\n1 / 0"}).json()["line"] == 2
    assert server.state.library.opened == before


def test_uploads_and_pasted_code_go_when_the_app_exits():
    server = Server(port=0).start()
    try:
        headers = {"Authorization": f"Bearer {server.token}"}
        with httpx.Client(
            base_url=f"http://127.0.0.1:{server.port}", headers=headers, timeout=120, trust_env=False
        ) as client:
            url = client.post("/open", json=send(client, [("a.txt", b"a b\nc")]).json()).json()["url"]
            assert "1 batch of 2" in client.get(url).text
            client.post("/open", json={"code": "x = 1"})
        files = kept(server)
    finally:
        server.close()
    assert {path.name for path in files} == {"a.txt", "pasted.py"} and not any(map(Path.exists, files))
