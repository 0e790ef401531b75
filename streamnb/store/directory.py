"""The files of a model directory, each written once and checked on every read."""

import contextlib
import json
import re
import secrets
import time
from typing import NamedTuple, TypeVar

import mmh3
from pydantic import ValidationError

from streamnb import locations
from streamnb.errors import (
    DamagedModelError,
    MissingFileError,
    ModelError,
    OutputError,
    StorageError,
)
from streamnb.store.records import FORMAT_VERSION, Manifest, Record, Sighting, Sightings

R = TypeVar("R", bound=Record)

FOLDERS = ("versions", "tables", "spellings", "ledger", "checkpoints", "bad-rows")
SIGHTINGS = "sightings.json"
GRACE_SECONDS = 24 * 3600
"""How long unfinished files are left alone, since their writer may still be at work."""

_STORED_NAME = re.compile(r"(?:tables|spellings|ledger)/(\d{6,})-[0-9a-f]{8}-([0-9a-f]{16})\.\w+")
_STAGED_NAME = re.compile(r"\w+/\.(\d{6,})[-.].*" + re.escape(locations.TEMPORARY_SUFFIX))
_VERSION_NAME = re.compile(r"(\d{6,})\.(json|pruned|newest)")
_SEAL = re.compile(rb'\{"checksum":"([0-9a-f]{16})",')


class VersionList(NamedTuple):
    pruned: set[int]
    newest: int
    """0 if there is none. Its manifest may have gone missing."""
    marked: list[int]
    """Those with a `newest` mark, which an interrupted writer may leave behind."""


class ModelDirectory:
    def __init__(self, location: str) -> None:
        self.location = locations.absolute(location)
        self._stored_at: dict[str, float] = {}

    def path(self, name: str) -> str:
        return f"{self.location}/{name}"

    def versions(self) -> VersionList:
        found: dict[str, list[int]] = {"json": [], "pruned": [], "newest": []}
        for name in locations.names_in(self.path("versions")):
            if match := _VERSION_NAME.fullmatch(name):
                found[match[2]].append(int(match[1]))
        newest = max(found["json"] + found["newest"], default=0)
        return VersionList(set(found["pruned"]), newest, found["newest"])

    def manifest(self, version: int) -> Manifest:
        manifest = self._read_sealed(version_name(version), Manifest)
        if manifest.version != version:
            raise self._damaged(version_name(version), f"holds version {manifest.version}")
        return manifest

    def publish(self, manifest: Manifest) -> bool:
        """False if another writer took this version's number first."""
        self._renew_old_files(manifest.version)
        return locations.create(self.path(version_name(manifest.version)), _sealed(manifest))

    def mark_newest(self, version: int) -> None:
        """Without the mark, losing the newest manifest would silently bring back the last."""
        with contextlib.suppress(StorageError):
            locations.write(self.path(version_name(version, "newest")), b"", durable=False)
            locations.remove(self.path(version_name(version - 1, "newest")))

    def store(self, folder: str, version: int, suffix: str, data: bytes) -> str:
        """Write under a fresh name that holds the version it is meant for and its checksum."""
        name = f"{folder}/{version:06}-{secrets.token_hex(4)}-{_checksum(data)}.{suffix}"
        locations.write(self.path(name), data)
        self._stored_at[name] = time.time()
        return name

    def read(self, name: str) -> bytes:
        """A file that `store` wrote."""
        match = _STORED_NAME.fullmatch(name)
        if not match:
            raise self._damaged(name, "is not a name that a model's file can have")
        data = self._read(name)
        if _checksum(data) != match[2]:
            raise self._damaged(name, "fails its checksum")
        return data

    def sightings(self) -> dict[str, Sighting]:
        """Only a shortcut: without it, moved files are read again to be recognised."""
        with contextlib.suppress(ModelError, StorageError):
            return self.checked_sightings()
        return {}

    def checked_sightings(self) -> dict[str, Sighting]:
        exists = locations.entry(self.path(SIGHTINGS))
        return self._read_sealed(SIGHTINGS, Sightings).paths if exists else {}

    def save_sightings(self, paths: dict[str, Sighting]) -> None:
        with contextlib.suppress(StorageError):
            data = _sealed(Sightings(format_version=FORMAT_VERSION, paths=paths))
            locations.write(self.path(SIGHTINGS), data, durable=False)

    def check_is_free(self) -> None:
        """Refuse to start a model on a file, or among files that are not a model's."""
        names = locations.names_in(self.location)
        strangers = [name for name in names if name not in FOLDERS and not name.startswith(".")]
        if locations.entry(self.location) or (strangers and not self.versions().newest):
            raise ModelError(
                f"{self.location} is not a model, and is not an empty directory. "
                "Give --model a new path."
            )

    def _renew_old_files(self, version: int) -> None:
        """After a very long run, keep `prune` from taking the files about to be named."""
        for name, stored_at in self._stored_at.items():
            if meant_for(name) == version and time.time() - stored_at > GRACE_SECONDS / 2:
                try:
                    locations.write(self.path(name), self.read(name))
                except DamagedModelError:
                    raise DamagedModelError(
                        f"{self.path(name)} was lost before it could be published, as when `prune` "
                        "runs beside a job of more than a day. The model is intact. Run again."
                    ) from None

    def _read(self, name: str) -> bytes:
        try:
            return locations.read(self.path(name))
        except MissingFileError:
            raise self._damaged(name, "is missing") from None

    def _read_sealed(self, name: str, kind: type[R]) -> R:
        data = self._read(name)
        seal = _SEAL.match(data)
        is_whole = seal is not None and _checksum(data[seal.end() :]) == seal[1].decode()
        # Asked first, since a newer format may be sealed in another way.
        if (found := _format_version(data)) > FORMAT_VERSION:
            doubt = "" if is_whole else " If no newer one wrote the file, it is damaged."
            raise ModelError(
                f"{self.path(name)} has format version {found}, which is newer than the "
                f"{FORMAT_VERSION} that this streamnb reads. Upgrade streamnb.{doubt}"
            )
        if not is_whole:
            raise self._damaged(name, "fails its checksum")
        try:
            return kind.model_validate_json(data)
        except ValidationError:
            raise self._damaged(name, f"does not follow format version {FORMAT_VERSION}") from None

    def _damaged(self, name: str, how: str) -> DamagedModelError:
        advice = "Restore it from a copy of the model."
        if name == SIGHTINGS:
            advice = "Delete it: it only saves time."
        return DamagedModelError(f"{self.path(name)} {how}. {advice}")


def version_name(version: int, suffix: str = "json") -> str:
    return f"versions/{version:06}.{suffix}"


def meant_for(name: str) -> int | None:
    """The version for which a stored file, or a temporary one, was written."""
    match = _STORED_NAME.fullmatch(name) or _STAGED_NAME.fullmatch(name)
    return int(match[1]) if match else None


def _enclosing_model(location: str) -> str | None:
    """The model directory that a location is, or lies in."""
    for candidate in locations.ancestors(location):
        with contextlib.suppress(StorageError):
            if locations.entry(f"{candidate}/{version_name(1)}"):
                return candidate
    return None


def _format_version(data: bytes) -> int:
    """0 if it cannot be told."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        return int(json.loads(data)["format_version"])
    return 0


def _checksum(data: bytes) -> str:
    return mmh3.mmh3_x64_128_digest(data).hex()[:16]


def _sealed(record: Record) -> bytes:
    """JSON whose first member is the checksum of all that follows it."""
    body = record.model_dump_json(exclude_none=True).encode()[1:] + b"\n"
    return b'{"checksum":"%s",%s' % (_checksum(body).encode(), body)


def check_outside_models(location: str, model: str) -> None:
    if owner := (model if locations.contains(location, model) else _enclosing_model(location)):
        raise OutputError(f"The output {location} overlaps the model {owner}. Put it elsewhere.")
