"""Backs up and restores a home as one zip file of both databases and the uploads. The derived index is omitted."""

import sqlite3
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import TypeAdapter

from citewell.core.errors import CitewellError
from citewell.core.files import replace_atomically
from citewell.corpus.workspace import Workspace

WORKSPACE_FILE, QUESTIONS_FILE, DOCUMENTS_DIRECTORY = "workspace.db", "questions.db", "documents"
CONTENTS_FILE = "citewell-backup.json"
# A corrupt header can appear as an unknown compression method, an encryption flag or a missing member.
CORRUPTION_ERRORS = (BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, sqlite3.DatabaseError)


@dataclass(frozen=True, kw_only=True)
class BackupContents:
    """The field names are name of the backup format."""

    files: list[str]  # a zip's central directory has no checksum, so a lost member would go undetected
    owns_folder: bool  # the synced directory is <home>/documents, so a restore points it at the new home


_CONTENTS_ADAPTER = TypeAdapter(BackupContents)


def create_backup(home: Path, file: Path) -> BackupContents:
    if not (home / WORKSPACE_FILE).is_file():
        raise CitewellError(f"There is no workspace in {home} to back up")
    if file.resolve().is_relative_to((home / DOCUMENTS_DIRECTORY).resolve()) or not file.absolute().parent.is_dir():
        raise CitewellError(f"{file} must be in a directory that exists, outside {home / DOCUMENTS_DIRECTORY}")
    if file.exists() and not _is_backup(file):
        raise CitewellError(f"{file} exists and is not a Citewell backup; choose another name")
    with (
        closing(Workspace(home)) as workspace,
        TemporaryDirectory(dir=home) as staging_directory,
        replace_atomically(file) as temporary_file,
    ):
        temporary_file.touch(0o600)
        # The lock keeps the documents consistent with the workspace's last scan.
        with ZipFile(temporary_file, "w", ZIP_DEFLATED, strict_timestamps=False) as archive, workspace.lock("scanning"):
            for name in (name for name in (WORKSPACE_FILE, QUESTIONS_FILE) if (home / name).exists()):
                with closing(sqlite3.connect(home / name)) as database:
                    database.execute("VACUUM INTO ?", [str(Path(staging_directory, name))])
                archive.write(Path(staging_directory, name), name)
            for path in sorted((home / DOCUMENTS_DIRECTORY).rglob("*")):
                if path.is_file() and not path.is_symlink():
                    archive.write(path, path.relative_to(home))
            contents = BackupContents(
                files=archive.namelist(), owns_folder=workspace.metadata.directory == home / DOCUMENTS_DIRECTORY
            )
            archive.writestr(CONTENTS_FILE, _CONTENTS_ADAPTER.dump_json(contents))
    return contents


def restore_backup(file: Path, home: Path) -> BackupContents:
    if not file.is_file():
        raise CitewellError(f"There is no file {file}")
    if home.exists() and any(path.name != "lost+result" for path in home.iterdir()):
        raise CitewellError(f"{home} is not empty; move it away, or set CITEWELL_HOME to a new directory")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A home may be a mount point, and a rename cannot cross file systems.
    with TemporaryDirectory(prefix=".restore", dir=home) as directory_name:
        staging_directory = Path(directory_name)
        try:
            contents = _extract_backup(file, staging_directory)
        except (*CORRUPTION_ERRORS, OSError) as error:
            raise CitewellError(f"{file} is damaged, is not a backup, or cannot be unpacked: {error}") from error
        with closing(Workspace(staging_directory)) as workspace:
            if contents.owns_folder:
                (staging_directory / DOCUMENTS_DIRECTORY).mkdir(exist_ok=True)
                workspace.metadata.directory = home / DOCUMENTS_DIRECTORY
        for name in (DOCUMENTS_DIRECTORY, QUESTIONS_FILE, WORKSPACE_FILE):
            if (staging_directory / name).exists():
                (staging_directory / name).rename(home / name)
    return contents


def _extract_backup(file: Path, directory: Path) -> BackupContents:
    with ZipFile(file) as archive:
        contents = _CONTENTS_ADAPTER.validate_json(archive.read(CONTENTS_FILE))
        # `extractall` checks each member's CRC, and writes nothing outside `directory`.
        archive.extractall(directory, {WORKSPACE_FILE, *contents.files})
    for database_file in directory.glob("*.db"):
        with closing(sqlite3.connect(database_file)) as database:
            if (result := database.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(result)
    return contents


def _is_backup(file: Path) -> bool:
    with suppress(*CORRUPTION_ERRORS), ZipFile(file) as archive:
        return CONTENTS_FILE in archive.namelist()
    return False
