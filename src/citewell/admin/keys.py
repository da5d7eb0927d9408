"""Creates, lists and revokes API keys."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from citewell.core.access import ApiKey, Asker, hash_key
from citewell.core.errors import CitewellError, NotFoundError
from citewell.core.settings import Settings
from citewell.corpus.workspace import Workspace
from citewell.publish.publisher import Publisher
from citewell.text.normalization import normalize_text

KEY_PREFIX = "cw_"
HOLDER_PREFIX = "key:"  # separates a key's holder from a user of the same name who signs in another way
MAX_NAME_CHARS = 100
# A revoked key's record is kept under a prefix that no hash has, so that revoking the last key leaves sign-in on.
_REVOKED_PREFIX = "revoked:"


@dataclass(frozen=True, kw_only=True)
class ListedKey:
    name: str
    groups: list[str]
    curator: bool
    created: date
    revoked: bool


class Keys:
    def __init__(self, settings: Settings, workspace: Workspace, publisher: Publisher) -> None:
        self._settings, self._table, self._publisher = settings, workspace.keys, publisher

    def add(self, name: str, groups: Iterable[str] = (), *, curator: bool = False) -> str:
        """Return the new key. Only its hash is stored."""
        if not 0 < len(name := normalize_text(name)) <= MAX_NAME_CHARS:
            raise CitewellError(f"name must have between 1 and {MAX_NAME_CHARS} characters, got {len(name)}")
        holder = Asker(HOLDER_PREFIX + name, frozenset(filter(None, map(normalize_text, groups))), curator)
        key = KEY_PREFIX + secrets.token_urlsafe(32)
        with self._publisher.transaction():
            if self._find_active_key(name):
                raise CitewellError(f"{name} has a key already; revoke it, or choose another name")
            self._table.put(hash_key(key), ApiKey(holder=holder, created=date.today()))
        return key

    def all(self) -> list[ListedKey]:
        """Active keys come first, by name."""
        keys = (self._describe_key(key_hash, key) for key_hash, key in self._table.items())
        return sorted(keys, key=lambda key: (key.revoked, key.name, key.created))

    def revoke(self, name: str) -> None:
        with self._publisher.transaction():
            if not (active_key := self._find_active_key(normalize_text(name))):
                raise NotFoundError(f"No key in use is named {name}")
            key_hash, key = active_key
            self._table.delete(key_hash)
            self._table.put(_REVOKED_PREFIX + key_hash, key)

    def clear(self) -> None:
        """Delete the revoked keys. If no key remains, a server on loopback requires no sign-in."""
        with self._publisher.transaction():
            for key_hash, _ in self._table.items():
                if key_hash.startswith(_REVOKED_PREFIX):
                    self._table.delete(key_hash)

    def _find_active_key(self, name: str) -> tuple[str, ApiKey] | None:
        for key_hash, key in self._table.items():
            if key.holder.name == HOLDER_PREFIX + name and not key_hash.startswith(_REVOKED_PREFIX):
                return key_hash, key
        return None

    def _describe_key(self, key_hash: str, key: ApiKey) -> ListedKey:
        groups = sorted(key.holder.groups)
        return ListedKey(
            name=key.holder.name.removeprefix(HOLDER_PREFIX),
            groups=groups,
            curator=key.holder.is_curator or self._settings.access.has_curator_group(groups),
            created=key.created,
            revoked=key_hash.startswith(_REVOKED_PREFIX),
        )
