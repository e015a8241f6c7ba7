"""Getting one file from the disk, a mirror or its URL, with retries and a check of its content."""

import gzip
import json
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests
import urllib3

from semibench.common.errors import UserError
from semibench.common.files import file_digest, lock, value_digest, write_json
from semibench.common.progress import progress_bar
from semibench.study.settings.remote_file import Download, RemoteFile, public_address

ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 2.0
TIMEOUT_SECONDS = 30
BLOCK = 2**16
# Zenodo refuses the User-Agent that requests sends by default.
HEADERS = {"User-Agent": f"semibench/{version('semibench')}", "Accept-Encoding": "identity"}
TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)
NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)


class Refused(Exception):  # noqa: N818
    """This copy will not do, and asking its server again would not help."""


def retrieve(download: Download, folder: Path, mirror: str | None = None) -> Path:
    """The file, checked. A copy in `folder` or in a mirror folder is used where it lies."""
    with lock(folder / download.file_name):
        for edition, file in _local_copies(download, folder, mirror):
            try:
                if file.is_file():
                    _check(file, edition, download, folder)
            except Refused as reason:  # never overwritten: it may be the user's only copy
                raise UserError(f"{file} {reason}; move it away.") from None
            return file
        failures = []
        for edition, url in _addresses(download, folder, mirror):
            partial = folder / f".{edition.file_name}.partial"
            try:
                _transfer(url, partial, edition)
                try:
                    _check(partial, edition, download, folder)
                    return partial.replace(folder / edition.file_name)
                finally:
                    partial.unlink(missing_ok=True)
            except Refused as reason:  # what has arrived so far stays, for the next address
                failures.append(f"{public_address(url)} {reason}")
            except NETWORK_ERRORS as error:
                failures.append(f"{public_address(url)} gave {type(error).__name__}")
    place = folder.absolute() / download.file_name
    if download.manual:
        raise UserError(
            f"Fetch {download.file_name} by hand ({download.manual}); put it at {place}."
        )
    raise UserError(
        f"Cannot download {download.file_name} ({'; '.join(failures) or 'it has no address'}); "
        f"if you have the file, put it at {place}."
    )


def first_use_record(folder: Path, name: str) -> Path:
    return folder / f"{name}.first-use.json"


def _is_address(mirror: str) -> bool:
    return urlsplit(mirror).scheme in ("http", "https")


def _mirror_names(edition: RemoteFile, folder: Path) -> list[str]:
    """Outside the dataset's own folder, only a checksum tells its `train.csv` from another."""
    return [f"{folder.name}/{edition.file_name}"] + [edition.file_name] * edition.has_checksum


def _local_copies(
    download: Download, folder: Path, mirror: str | None
) -> Iterator[tuple[RemoteFile, Path]]:
    places = [(edition, folder / edition.file_name) for edition in download.editions]
    if mirror and not _is_address(mirror):
        if not Path(mirror).is_dir():
            raise UserError(f"There is no mirror folder {mirror}.")
        places += [
            (e, Path(mirror, n)) for e in download.editions for n in _mirror_names(e, folder)
        ]
    for edition, file in places:
        is_own = file.parent.name == folder.name
        if file.exists() and (is_own or _has_checksum(file, edition)):
            yield edition, file


def _addresses(
    download: Download, folder: Path, mirror: str | None
) -> list[tuple[RemoteFile, str]]:
    editions, mirrored = download.editions, []
    if mirror and _is_address(mirror):
        base = mirror.rstrip("/")
        mirrored = [(e, f"{base}/{quote(n)}") for e in editions for n in _mirror_names(e, folder)]
    return mirrored + [(e, e.url) for e in editions if e.url and not download.manual]


def _transfer(url: str, partial: Path, edition: RemoteFile) -> None:
    """Only attempts that get no further than the ones before them count as failed."""
    failures, furthest = 0, _resumable_bytes(partial, edition)
    while True:
        try:
            return _stream(url, partial, edition)
        except NETWORK_ERRORS:
            held = _resumable_bytes(partial, edition)
            failures, furthest = (0, held) if held > furthest else (failures + 1, furthest)
            if failures == ATTEMPTS:
                raise
            time.sleep(FIRST_PAUSE_SECONDS * 2 ** max(0, failures - 1))


def _resumable_bytes(partial: Path, edition: RemoteFile) -> int:
    """Only a checksum would notice the halves of two versions."""
    return partial.stat().st_size if partial.exists() and edition.has_checksum else 0


def _stream(url: str, partial: Path, edition: RemoteFile) -> None:
    """urllib3 raises an error if fewer bytes arrive than were announced."""
    # From the last byte held, because servers refuse a range that is empty.
    start = max(0, _resumable_bytes(partial, edition) - 1)
    headers = HEADERS | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == 416:  # longer than the file
            partial.unlink()
            response.raise_for_status()
        if 400 <= response.status_code < 500 and response.status_code not in (408, 429):
            raise Refused(f"answered {response.status_code}")
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise Refused("answered with a web page")
        start = start if response.status_code == 206 else 0
        length = response.headers.get("Content-Length")
        total = start + int(length) if length else edition.size
        with (
            partial.open("ab") as stream,
            progress_bar(edition.file_name, total, "B", done=start) as bar,
        ):
            stream.truncate(start)
            # As sent: some servers declare a .gz file's own compression as the transfer's.
            for block in response.raw.stream(BLOCK, decode_content=False):
                bar.update(stream.write(block))


def _has_checksum(file: Path, edition: RemoteFile) -> bool:
    known = {"sha256": edition.sha256, "md5": edition.md5}
    return any(file_digest(file, kind) in values for kind, values in known.items() if values)


def _check(file: Path, edition: RemoteFile, download: Download, folder: Path) -> None:
    if edition.size and file.stat().st_size != edition.size:
        raise Refused(f"has {file.stat().st_size:,} bytes instead of {edition.size:,}")
    if edition.has_checksum:
        if not _has_checksum(file, edition):
            raise Refused("does not match its checksum")
        return
    record = first_use_record(folder, edition.file_name)
    seen = {"sha256": file_digest(file), "address": value_digest(download.url)}
    if not record.exists():
        _check_archive(file, edition.file_name.lower())
        write_json(record, seen)
    elif json.loads(record.read_bytes()) != seen:
        raise Refused(
            f"has other content or another address than at its first use (to accept that, "
            f"delete {record})"
        )


def _check_archive(file: Path, name: str) -> None:
    """Read it to the end, where archives keep checksums of their own."""
    with file.open("rb") as stream:
        begins_as_zip = stream.read(4) == b"PK\3\4"  # as PyTorch's checkpoints do
    try:
        if begins_as_zip or name.endswith((".zip", ".npz")):
            with zipfile.ZipFile(file) as zipped:
                if damaged := zipped.testzip():
                    raise zipfile.BadZipFile(damaged)
        elif name.endswith((".gz", ".tgz")):
            with gzip.open(file) as unzipped:
                while unzipped.read(BLOCK):
                    pass
        elif name.endswith(TAR_SUFFIXES):
            with tarfile.open(file) as archive:
                archive.getmembers()
    except ARCHIVE_ERRORS as error:
        raise Refused(f"is incomplete or damaged ({error})") from None
