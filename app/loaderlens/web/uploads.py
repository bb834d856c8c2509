"""Keeps uploaded files and pasted code, each in a folder of its own that goes when the app exits.

An upload takes two requests. The first lists its files, so that one past a limit is refused before it is sent.
The second is their bytes, end to end.
"""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import AsyncIterator
from pathlib import Path, PurePath

from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from loaderlens.errors import SourceError
from loaderlens.sources.suffixes import data_format

MAX_BYTES = 20 * 10**9
MAX_FILES = 200_000
BYTES_PER_WRITE = 2**20
PASTED = "pasted.py"
USE_A_PATH = "Type its path instead: a local path has no such limit."
NAME_PART = re.compile(r"[^\\\0]+" if os.name == "posix" else r'[^\\\0:*?"<>|]*[^\\\0:*?"<>|. ]')


class Listed(BaseModel):
    name: str  # with a slash after each folder
    size: int = Field(ge=0)


class Manifest(BaseModel):
    files: list[Listed] = Field(min_length=1)


class Uploads:
    def __init__(self, scratch: str) -> None:
        self._root = Path(scratch, "uploads")

    def paste(self, code: str) -> Path:
        """The same code is the same file, so its dataset stays built."""
        content = code.encode()
        path = self._root / hashlib.sha256(content).hexdigest()[:16] / PASTED
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return path

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self._root)

    def begin(self, manifest: Manifest) -> str:
        """Returns the upload's ID."""
        files, size = manifest.files, sum(one.size for one in manifest.files)
        if len(files) > MAX_FILES:
            raise SourceError(
                f"An upload may have {MAX_FILES:,} files, and this has {len(files):,}. {USE_A_PATH}"
            )
        self._root.mkdir(exist_ok=True)
        if size > (room := min(MAX_BYTES, shutil.disk_usage(self._root).free)):
            limit = (
                "An upload may have" if room == MAX_BYTES else "The folder for temporary files has room for"
            )
            raise SourceError(f"{limit} {room / 1e9:.3g} GB, and this has {size / 1e9:.3g} GB. {USE_A_PATH}")
        for one in files:
            if not all(NAME_PART.fullmatch(part) and part not in (".", "..") for part in one.name.split("/")):
                raise SourceError(f"{one.name[:200]!r} cannot be the name of an uploaded file. Rename it.")
        if len(files) == 1 and "/" not in files[0].name and PurePath(files[0].name).suffix.lower() != ".lens":
            data_format(files[0].name)
        if len({one.name.partition("/")[0] for one in files}) > 1:
            for one in files:
                one.name = f"upload/{one.name}"
        folder = self._root / uuid.uuid4().hex
        folder.mkdir()
        (folder / "manifest").write_text(manifest.model_dump_json(), encoding="utf-8")
        return folder.name

    def _part(self, upload: str, name: str) -> Path:
        if not re.fullmatch("[0-9a-f]{32}", upload) or not (self._root / upload / name).exists():
            raise SourceError("That upload is not there. Choose the file again.")
        return self._root / upload / name

    async def receive(self, upload: str, chunks: AsyncIterator[bytes]) -> None:
        listing = self._part(upload, "manifest")
        manifest = Manifest.model_validate_json(listing.read_bytes())
        listing.unlink()  # so that its bytes are taken only once
        writer = _Writer(listing.parent / "draft", manifest.files)
        try:
            waiting = bytearray()
            async for chunk in chunks:
                waiting += chunk
                if len(waiting) >= BYTES_PER_WRITE:
                    await run_in_threadpool(writer.write, waiting)
                    waiting = bytearray()
            await run_in_threadpool(writer.finish, waiting)
            writer.folder.rename(listing.parent / "files")
        except BaseException as error:
            shutil.rmtree(listing.parent, ignore_errors=True)
            if isinstance(error, OSError):
                raise SourceError(f"The upload could not be kept: {error.strerror}. {USE_A_PATH}") from None
            raise

    def path(self, upload: str) -> Path:
        """The one file or folder that a finished upload holds."""
        return next(self._part(upload, "files").iterdir())


class _Writer:
    """Cuts a run of bytes into the listed files."""

    def __init__(self, folder: Path, files: list[Listed]) -> None:
        self.folder, self._files = folder, iter(files)
        self._path, self._left = folder, 0

    def _begin_next(self) -> bool:
        if (listed := next(self._files, None)) is not None:
            self._path, self._left = self.folder / listed.name, listed.size
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(exist_ok=False)
        return listed is not None

    def write(self, data: bytearray) -> None:
        rest = memoryview(data)
        while rest:
            if not self._left and not self._begin_next():
                raise SourceError("The upload is longer than its files were. Choose them again.")
            part, rest = rest[: self._left], rest[self._left :]
            with self._path.open("ab") as file:
                self._left -= file.write(part)

    def finish(self, data: bytearray) -> None:
        self.write(data)
        while not self._left and self._begin_next():  # empty files at the end
            pass
        if self._left:
            raise SourceError("The upload ended early. Choose the files again.")
