"""Downloads, from servers on the loopback interface."""

import http.server
import io
import tarfile
import threading
import types

import numpy as np
import pytest

from natives import tar_bytes, write_zip
from semibench.common.errors import UserError
from semibench.common.files import file_digest
from semibench.common.progress import bar_in_log, progress_bar
from semibench.data.sources.download import download
from semibench.models.fetch import fetch
from semibench.study.settings.backbone import Weights
from semibench.study.settings.dataset import DatasetSpec

NOISE = np.random.default_rng(0).bytes(300_000)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("semibench.data.sources.retrieve.FIRST_PAUSE_SECONDS", 0)


def dataset_of(*downloads):
    return DatasetSpec(name="remote", modality="text", reader="folder", downloads=downloads)


def dataset_at(server, name, **more):
    known = {"sha256": file_digest(server.folder / name)}
    return dataset_of({"url": f"{server.url}/{name}?token=secret"} | (more or known))


def write_archive(file, member, content=b"hello"):
    if file.suffix == ".zip":
        write_zip(file, {member: content})
    else:
        file.write_bytes(tar_bytes({member: content}))


def kept(workspace):
    return sorted(path.name for path in workspace.raw("remote").glob("[!.]*"))


@pytest.fixture
def moody():
    """Serves one archive, and answers each request as the next of its `moods` says."""
    content = tar_bytes({"a.txt": NOISE})
    state = types.SimpleNamespace(moods=[], ranges=[], content=content)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            mood = state.moods.pop(0) if state.moods else "well"
            state.ranges.append(self.headers["Range"])
            if self.headers["User-Agent"].startswith("python-requests"):  # as Zenodo does
                mood = 403
            if isinstance(mood, int):
                self.send_error(mood)
                return
            resumes = self.headers["Range"] and mood != "ignores ranges"
            body = content[int(self.headers["Range"][6:-1]) if resumes else 0 :]
            self.send_response(206 if resumes else 200)
            self.send_header("Content-Type", "text/html" if mood == "page" else "application/gzip")
            self.send_header("Content-Encoding", "gzip")
            if mood != "drops unannounced":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            sent = 140_000 if mood.startswith("drops") else 20_000 if mood == "falters" else None
            self.wfile.write(body[:sent])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        state.source = {"url": f"http://127.0.0.1:{running.server_port}/data.tar.gz"}
        yield state
        running.shutdown()


@pytest.mark.parametrize("name", ["data.zip", "data.tar.gz"])
def test_an_archive_is_fetched_once_and_unpacked(server, workspace, name):
    write_archive(server.folder / name, "top/a.txt")
    dataset = dataset_at(server, name)
    assert (download(dataset, workspace) / "top/a.txt").read_text() == "hello"
    (server.folder / name).unlink()
    assert (download(dataset, workspace) / "top/a.txt").exists()


@pytest.mark.parametrize("wrong", [{"sha256": 64 * "0"}, {"md5": 32 * "0"}, {"size": 8}])
def test_a_corrupt_download_is_not_kept(server, workspace, wrong):
    (server.folder / "rows.csv").write_text("cut sho")
    with pytest.raises(UserError, match=r"does not match|7 bytes instead of 8") as raised:
        download(dataset_at(server, "rows.csv", **wrong), workspace)
    assert not kept(workspace)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("second", ["drops", "ignores ranges"])
def test_a_broken_transfer_is_tried_again_from_where_it_broke(moody, workspace, tmp_path, second):
    (tmp_path / "whole").write_bytes(moody.content)
    moody.moods = [503, "drops", second]
    dataset = dataset_of(moody.source | {"sha256": file_digest(tmp_path / "whole")})
    assert (download(dataset, workspace) / "a.txt").read_bytes() == NOISE
    assert moody.ranges[:2] == [None, None]
    assert 130_000 < int(moody.ranges[2][6:-1]) < 140_000


def test_attempts_that_make_progress_are_not_counted(moody, workspace, tmp_path):
    (tmp_path / "whole").write_bytes(moody.content)
    dataset = dataset_of(moody.source | {"sha256": file_digest(tmp_path / "whole")})
    moody.moods = ["falters", 503, 503, 503, 503]
    with pytest.raises(UserError, match="gave HTTPError"):
        download(dataset, workspace)
    moody.moods = ["falters", 503, 503, 503] * 10
    assert (download(dataset, workspace) / "a.txt").read_bytes() == NOISE
    assert not moody.moods


def test_the_catalogues_models_are_fetched_at_their_pinned_commits(monkeypatch, samples, workspace):
    asked = []
    monkeypatch.setattr(
        "semibench.models.fetch.snapshot_download",
        lambda _, revision, **__: asked.append(revision) or samples / "bert",
    )
    for revision in (None, "v2"):
        fetch(Weights(repository="google-bert/bert-base-uncased", revision=revision), workspace)
    fetch(Weights(repository="somebody/else"), workspace)
    assert asked == ["86b5e0934494bd15c9632b12f734a8a67f723594", "v2", None]


@pytest.mark.parametrize("moods", [["drops"] * 4, ["drops unannounced"], ["page"], [403]])
def test_without_a_checksum_a_partial_download_is_still_noticed(moody, workspace, moods):
    moody.moods = list(moods)
    with pytest.raises(UserError, match=r"Cannot download data\.tar\.gz .*put it at"):
        download(dataset_of(moody.source), workspace)
    assert not kept(workspace)
    assert len(moody.ranges) == len(moods)
    assert (download(dataset_of(moody.source), workspace) / "a.txt").read_bytes() == NOISE
    assert not any(moody.ranges)


def test_without_a_checksum_the_first_digest_binds(server, workspace):
    (server.folder / "rows.csv").write_text("first")
    source = {"url": f"{server.url}/rows.csv"}
    download(dataset_of(source), workspace)
    with pytest.raises(UserError, match="another address than at its first use"):
        download(dataset_of({"url": f"{server.url}/newer/rows.csv"}), workspace)
    (workspace.raw("remote") / "rows.csv").unlink()
    (server.folder / "rows.csv").write_text("second")
    with pytest.raises(UserError, match="other content"):
        download(dataset_of(source | {"into": "again"}), workspace)


def test_what_has_arrived_outlives_a_mirror_that_lacks_the_file(moody, server, workspace, tmp_path):
    (tmp_path / "whole").write_bytes(moody.content)
    dataset = dataset_of(moody.source | {"sha256": file_digest(tmp_path / "whole")})
    moody.moods = ["drops", 503, 503, 503, 503]
    with pytest.raises(UserError, match="Cannot download"):
        download(dataset, workspace, server.url)
    download(dataset, workspace, server.url)
    assert moody.ranges[-1] == moody.ranges[1] is not None


def test_a_file_from_a_second_address_is_still_welcome_the_next_time(server, workspace):
    (server.folder / "rows.csv").write_text("right")
    source = {"url": f"{server.url}/gone/rows.csv", "mirrors": [{"url": f"{server.url}/rows.csv"}]}
    for into in ("first", "second"):
        assert download(dataset_of(source | {"into": into}), workspace)


def test_a_mirror_stands_in_with_its_own_checksum(server, workspace):
    write_archive(server.folder / "old.zip", "2750/a.txt")
    mirror = {"url": f"{server.url}/old.zip", "md5": file_digest(server.folder / "old.zip", "md5")}
    gone = {"url": f"{server.url}/new.zip", "sha256": 64 * "0"}
    assert (download(dataset_of(gone | {"mirrors": [mirror]}), workspace) / "2750/a.txt").exists()
    moved = gone | {"url": f"{server.url}/elsewhere/new.zip"}
    assert dataset_of(gone | {"mirrors": [mirror]}).id == dataset_of(moved).id
    assert dataset_of(gone | {"sha256": 64 * "1"}).id != dataset_of(gone).id


@pytest.mark.parametrize("place", ["remote/rows.csv", "rows.csv"])
@pytest.mark.parametrize("served", [True, False])
def test_the_users_mirror_is_asked_first(server, moody, workspace, place, served):
    (server.folder / "remote").mkdir()
    (server.folder / "rows.csv").write_text("another dataset's")
    (server.folder / place).write_text("right")
    source = moody.source | {"file": "rows.csv", "sha256": file_digest(server.folder / place)}
    unpacked = download(dataset_of(source), workspace, server.url if served else str(server.folder))
    assert (unpacked / "rows.csv").read_text() == "right"
    assert not moody.ranges
    assert ("rows.csv" in kept(workspace)) == served


def test_a_file_put_in_place_is_used_and_never_overwritten(server, workspace):
    (server.folder / "rows.csv").write_text("right")
    dataset = dataset_at(server, "rows.csv")
    (server.folder / "rows.csv").unlink()
    with pytest.raises(UserError, match=r"put it at .*rows\.csv"):
        download(dataset, workspace)
    own_copy = workspace.raw("remote") / "rows.csv"
    own_copy.write_text("wrong")
    with pytest.raises(UserError, match="move it away"):
        download(dataset, workspace)
    assert own_copy.read_text() == "wrong"
    own_copy.write_text("right")
    assert (download(dataset, workspace) / "rows.csv").read_text() == "right"


def test_archives_stay_inside_their_folder(server, workspace):
    for name in ("data.zip", "data.tar.gz"):
        write_archive(server.folder / name, "../../escaped.txt")
    with pytest.raises(UserError, match="outside the destination"):
        download(dataset_at(server, "data.tar.gz"), workspace)
    unpacked = download(dataset_at(server, "data.zip"), workspace)
    assert list(workspace.root.rglob("escaped.txt")) == [unpacked / "escaped.txt"]

    with tarfile.open(server.folder / "link.tar", "w") as archive:
        link = tarfile.TarInfo("door")
        link.type, link.linkname = tarfile.SYMTYPE, "../.."
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("door/through.txt"), io.BytesIO())
    with pytest.raises(UserError, match="outside the destination"):
        download(dataset_at(server, "link.tar"), workspace)
    assert not list(workspace.root.rglob("through.txt"))


def test_an_archive_cannot_overwrite_a_file_that_came_before_it(server, workspace):
    (server.folder / "rows.csv").write_text("mine")
    write_archive(server.folder / "data.zip", "rows.csv")
    sources = [{"url": f"{server.url}/{name}"} for name in ("rows.csv", "data.zip")]
    with pytest.raises(FileExistsError):
        download(dataset_of(*sources), workspace)
    assert (workspace.raw("remote") / "rows.csv").read_text() == "mine"


def test_a_meter_can_be_read_from_the_log_while_it_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("semibench.common.progress.DELAY_SECONDS", 0)
    monkeypatch.setenv("SEMIBENCH_LOG", "log")
    with (tmp_path / "log").open("w") as log:
        monkeypatch.setattr("sys.stderr", log)
        with progress_bar("data.zip", 200, "B", done=50):
            assert bar_in_log(tmp_path / "log").startswith("data.zip:  25%")
        log.flush()
        assert bar_in_log(tmp_path / "log") == ""
