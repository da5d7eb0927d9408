"""Export and import of prepared models as one ZIP file, for a network with no internet."""

import hashlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from zipfile import BadZipFile, ZipFile

from pydantic import Field, TypeAdapter, ValidationError

from citewell.core.errors import CitewellError, format_validation_errors
from citewell.core.files import replace_atomically
from citewell.models.store import FORMAT_VERSION, ModelSpec, open_staging_directory, prepare_model

MANIFEST_FILE = "manifest.json"

FileName = Annotated[str, Field(pattern=r"^[\w-][\w.-]*$")]  # no path traversal out of the model's directory


@dataclass(frozen=True, kw_only=True)
class ManifestEntry:
    model: ModelSpec
    recipe: int  # the store's FORMAT_VERSION
    checksums: dict[FileName, str]  # SHA-256


_MANIFEST_ADAPTER = TypeAdapter(list[ManifestEntry])


def export_models(file: Path, models: Iterable[ModelSpec], store: Path) -> None:
    """Write `models` to `file`, downloading any that `store` lacks."""
    if file.is_dir() or not file.parent.is_dir():
        raise CitewellError(f"{file} must be a file in a directory that exists")
    directories = {model: prepare_model(model, store)[0] for model in models}
    manifest = [
        ManifestEntry(model=model, recipe=FORMAT_VERSION, checksums=_compute_checksums(directory))
        for model, directory in directories.items()
    ]
    with replace_atomically(file) as temporary_file, ZipFile(temporary_file, "w", strict_timestamps=False) as archive:
        for index, entry in enumerate(manifest):
            for name in entry.checksums:
                archive.write(directories[entry.model] / name, f"{index}/{name}")
        archive.writestr(MANIFEST_FILE, _MANIFEST_ADAPTER.dump_json(manifest, indent=2))


def import_models(file: Path, store: Path) -> list[ModelSpec]:
    """Extract and verify every model before adding any to `store`."""
    try:
        with ZipFile(file) as archive, open_staging_directory(store) as staging_directory:
            required_bytes = sum(member.file_size for member in archive.infolist())
            if required_bytes > shutil.disk_usage(store).free:
                raise CitewellError(f"it needs {required_bytes:,} bytes of free disk space in {store}")
            manifest = _MANIFEST_ADAPTER.validate_json(archive.read(MANIFEST_FILE))
            sources = {
                entry.model.get_directory(store): _extract_model(archive, index, entry, staging_directory)
                for index, entry in enumerate(manifest)
            }
            _install_models(sources)
    except (BadZipFile, EOFError, KeyError, RuntimeError, ValueError) as error:
        cause = format_validation_errors(error.errors()) if isinstance(error, ValidationError) else error
        raise CitewellError(f"{file} is damaged, or is not from `citewell model export`: {cause}") from error
    except CitewellError as error:
        raise CitewellError(f"{file} cannot be imported: {error}") from error
    return [entry.model for entry in manifest]


def _extract_model(archive: ZipFile, index: int, entry: ManifestEntry, staging_directory: Path) -> Path:
    if entry.recipe != FORMAT_VERSION:
        raise CitewellError(
            f"it is from another version of Citewell (format {entry.recipe}, expected {FORMAT_VERSION}); "
            "export it with this one"
        )
    directory = staging_directory / str(index)
    directory.mkdir()
    for name in entry.checksums:
        with archive.open(f"{index}/{name}") as source, (directory / name).open("wb") as target:
            shutil.copyfileobj(source, target)
    if _compute_checksums(directory) != entry.checksums:
        raise ValueError(f"the files of {entry.model.name} do not match their checksums")
    return directory


def _install_models(sources: dict[Path, Path]) -> None:
    """Move each source to its target. An existing build is never replaced, because an index may depend on it."""
    for target, source in sources.items():
        if target.exists() and _compute_checksums(target) != _compute_checksums(source):
            raise CitewellError(f"{target} holds another build of one of its models; delete that to replace it")
    for target, source in sources.items():
        if not target.exists():
            source.rename(target)


def _compute_checksums(directory: Path) -> dict[str, str]:
    checksums = {}
    for file in sorted(directory.glob("[!.]*")):
        with file.open("rb") as stream:
            checksums[file.name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return checksums
