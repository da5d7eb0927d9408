"""Matches newly parsed provisions to stored ones, so that an id survives renumbering, moves and revisions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from citewell.corpus.versions.old_text import is_annex_key
from citewell.corpus.versions.printings import remove_upcoming_label

type Addresses = Mapping[int, ProvisionAddress]  # by provision id

MIN_RENAMED_SHARE = 1 / 3
MIN_RESTORED_SHARE = 1 / 2


@dataclass(frozen=True, kw_only=True)
class ProvisionAddress:
    document: str
    key: str
    revision: str
    title: str = field(default="", compare=False)


type MatchKey = Callable[[ProvisionAddress], Hashable | None]  # None excludes the address

# Each pass matches what the earlier ones left. An article that keeps its number and title is revised even if its old
# text survives elsewhere, and text that goes into an annex has not moved.
_SAME_DOCUMENT_KEYS: tuple[MatchKey, ...] = (
    lambda address: address,  # unchanged
    lambda address: (address.document, address.key, address.title) if address.title else None,  # revised
    lambda address: (address.document, address.revision, is_annex_key(address.key)),  # renumbered
    lambda address: (address.document, remove_upcoming_label(address.title or address.key)),  # revised and renumbered
)
_CROSS_DOCUMENT_KEYS: tuple[MatchKey, ...] = (
    lambda address: (address.key, address.revision),  # in a renamed file
    lambda address: (address.revision, is_annex_key(address.key)),  # in a split or merged file
)
_RETITLED_KEYS: tuple[MatchKey, ...] = (lambda address: (address.document, remove_upcoming_label(address.key)),)


def match_provisions(
    incoming: Collection[ProvisionAddress], previous: Addresses, removed: Addresses, successors: Mapping[str, str]
) -> dict[ProvisionAddress, int]:
    """`successors` maps documents to their known replacements, and each that is still served to itself.

    A provision leaves its document only if that has neither remained nor been replaced. A renamed file is inferred from
    where its text went. A removed provision returns only in its own document.
    """
    remaining_documents = {address.document for address in incoming}.union(successors)
    movable_ids = {
        provision_id for provision_id, address in previous.items() if address.document not in remaining_documents
    }
    new_names = _infer_restorations(incoming, previous, removed, remaining_documents) | dict(successors)
    removed = {
        provision_id: replace(address, document=new_names.get(address.document, address.document))
        for provision_id, address in removed.items()
    }
    matches = _match_one_to_one(incoming, _apply_successors(previous, successors), removed, movable_ids)
    if renames := _infer_renames(matches, previous, movable_ids):
        return _match_one_to_one(incoming, _apply_successors(previous, {**successors, **renames}), removed, movable_ids)
    return matches


def _apply_successors(previous: Addresses, successors: Mapping[str, str]) -> dict[int, ProvisionAddress]:
    """If several versions merge into one, the oldest passes on its ids, because the entries cite those."""
    oldest_predecessors: dict[str, str] = {}
    addresses = {}
    for provision_id, address in sorted(previous.items()):
        successor = successors.get(address.document, address.document)
        if oldest_predecessors.setdefault(successor, address.document) == address.document:
            addresses[provision_id] = replace(address, document=successor)
    return addresses


def _infer_renames(
    matches: Mapping[ProvisionAddress, int], previous: Addresses, movable_ids: Collection[int]
) -> dict[str, str]:
    """Map each removed document to the new one that has at least MIN_RENAMED_SHARE of its provisions."""
    sizes = Counter(address.document for address in previous.values())
    move_counts: Counter[tuple[str, str]] = Counter()
    claimed = set(sizes)
    for address, provision_id in matches.items():
        if provision_id in movable_ids:
            move_counts[previous[provision_id].document, address.document] += 1
        elif provision_id in previous:
            claimed.add(address.document)
    renames: dict[str, str] = {}
    for (old, new), count in move_counts.most_common():
        if old not in renames and new not in claimed and count / sizes[old] >= MIN_RENAMED_SHARE:
            renames[old] = new
            claimed.add(new)
    return renames


def _infer_restorations(
    incoming: Iterable[ProvisionAddress], previous: Addresses, removed: Addresses, remaining_documents: Collection[str]
) -> dict[str, str]:
    """Map each document that was removed earlier to a new one that has most of its text, and no other text."""
    old_revisions, new_revisions = _group_revisions(removed.values()), _group_revisions(incoming)
    served_documents = {address.document for address in previous.values()}
    documents_by_revision = defaultdict(list)
    for document in sorted(old_revisions.keys() - served_documents - set(remaining_documents)):
        for revision in old_revisions[document]:
            documents_by_revision[revision].append(document)
    return {
        old: new
        for new, revisions in new_revisions.items()
        for old in documents_by_revision[min(revisions)]
        if new not in served_documents
        and revisions <= old_revisions[old]
        and len(revisions) > MIN_RESTORED_SHARE * len(old_revisions[old])
    }


def _group_revisions(addresses: Iterable[ProvisionAddress]) -> dict[str, set[str]]:
    revisions = defaultdict(set)
    for address in addresses:
        revisions[address.document].add(address.revision)
    return revisions


def _match_one_to_one(
    incoming: Iterable[ProvisionAddress], previous: Addresses, removed: Addresses, movable_ids: Collection[int]
) -> dict[ProvisionAddress, int]:
    """Texts repeat, so only unambiguous pairs match. Removed provisions take part, so a restored file revives them."""
    matches: dict[ProvisionAddress, int] = {}
    unmatched = set(incoming)
    previous_pool, removed_pool = dict(previous), dict(removed)
    for get_match_key in (*_SAME_DOCUMENT_KEYS, *_CROSS_DOCUMENT_KEYS, *_RETITLED_KEYS):
        is_move = get_match_key in _CROSS_DOCUMENT_KEYS
        for pool in [previous_pool] if is_move else [previous_pool, removed_pool]:
            groups: dict[Hashable, tuple[list[ProvisionAddress], list[int]]] = defaultdict(lambda: ([], []))
            for address in unmatched:
                groups[get_match_key(address)][0].append(address)
            for provision_id, address in pool.items():
                if not is_move or provision_id in movable_ids:
                    groups[get_match_key(address)][1].append(provision_id)
            groups.pop(None, None)
            for addresses, provision_ids in groups.values():
                if len(addresses) == len(provision_ids) == 1:
                    matches[addresses[0]] = provision_ids[0]
                    unmatched.remove(addresses[0])
                    del pool[provision_ids[0]]
    return matches
