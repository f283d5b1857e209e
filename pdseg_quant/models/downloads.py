"""Weights that are named by a URL, or packed in an archive."""

from __future__ import annotations

import hashlib
import http.client
import logging
import os
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit
from urllib.request import urlopen

from filelock import FileLock

from pdseg_quant.errors import UserError
from pdseg_quant.folders import replacing_file, scratch_folder, write_errors

log = logging.getLogger(__name__)

_WEIGHTS = "model.pdparams"
_ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
_TIMEOUT = 30  # seconds of silence
_MOST_BYTES = 8 << 30
_BY_HAND = "Download it yourself, and name the .pdparams file instead."


def local_weights(source: str) -> str:
    """`source` itself, or for a URL the file that it was downloaded to, now or before."""
    if urlsplit(source).scheme not in ("http", "https"):
        return source
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pdseg-quant", "weights")
    path = cache / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.pdparams"
    with write_errors(cache, "set XDG_CACHE_HOME to another place"):
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # every rank may ask
            if not path.is_file():
                _download(source, path)
    return str(path)


def _download(url: str, path: Path) -> None:
    log.info(f"Downloading {url} to {path}")
    with scratch_folder() as scratch, replacing_file(path) as draft:
        whole = scratch / "download"
        try:
            with urlopen(url, timeout=_TIMEOUT) as response, whole.open("wb") as file:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
            with _weights_in(whole, url) as weights, draft.open("wb") as file:
                if weights.read(1) != b"\x80":  # as every pickle of Paddle's starts
                    raise UserError(f"{url} does not hold Paddle weights. {_BY_HAND}")
                file.write(b"\x80")
                shutil.copyfileobj(weights, file)
        except (
            OSError,
            ValueError,
            EOFError,
            http.client.HTTPException,
            tarfile.TarError,
            zipfile.BadZipFile,
        ) as error:
            raise UserError(f"Cannot download {url}: {error}. {_BY_HAND}") from None


@contextmanager
def _weights_in(file: Path, url: str) -> Iterator[IO[bytes]]:
    """One member is read from an archive. Nothing is unpacked under the archive's own names."""
    name = unquote(urlsplit(url).path).lower()
    if not name.endswith(_ARCHIVES):
        with file.open("rb") as weights:
            yield weights
    elif name.endswith(".zip"):
        with zipfile.ZipFile(file) as packed:
            sizes = {member.filename: member.file_size for member in packed.infolist()}
            with packed.open(_chosen(sizes, url)) as member:
                yield member
    else:
        with tarfile.open(file) as archive:
            stream = archive.extractfile(
                _chosen({each.name: each.size for each in archive if each.isfile()}, url)
            )
            assert stream
            yield stream


def _chosen(sizes: dict[str, int], url: str) -> str:
    found = [name for name in sizes if name.endswith(".pdparams") and not Path(name).name.startswith(".")]
    found = [name for name in found if Path(name).name == _WEIGHTS] or found
    if len(found) != 1 or sizes[found[0]] > _MOST_BYTES:
        raise UserError(f"{url} does not hold one {_WEIGHTS} of at most {_MOST_BYTES >> 30} GB. {_BY_HAND}")
    return found[0]
