"""Keep tasks' results in the work folder, find them by fingerprint, and remove the unused ones.

`_reuse/<job uid>/<attempt>/` holds an attempt's data, as its folder in the scratch data would.
`_reuse/index/<input>-<basis>` says which attempt has that fingerprint, and what it wrote.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kubereduce.commit.paths import AttemptFolder, JobPaths
from kubereduce.commit.scratch import is_running, registration_of, uids_in
from kubereduce.errors import ChangedObjectError, KubereduceError, MissingObjectError
from kubereduce.history import AttemptRecord, Fingerprint, History, TaskResult
from kubereduce.protocol import Attempt
from kubereduce.reuse.fingerprint import INFERRED_COMBINER, digest
from kubereduce.storage import Entry, duplicate, is_remote, join, store_for
from kubereduce.storage.json_models import Document
from kubereduce.storage.prefetch import prefetch_map

DAMAGED = "its kept data is missing or damaged"


class KeptResult(Document):
    # This is the `AttemptFolder.name` of the attempt.
    attempt: str
    result: TaskResult
    # This has the strict version of each of its files, by the path below its folder.
    versions: dict[str, str]


def name_of(fingerprint: Fingerprint) -> str:
    return f"{fingerprint.input}-{digest(fingerprint.basis)}"


class KeptResults:
    def __init__(self, work: str) -> None:
        self._work, self._store = work, store_for(work)
        self._root = join(work, "_reuse")
        self._index = join(self._root, "index")
        # Without this mark no job has asked for reuse, so the next to succeed removes everything.
        self._wanted = join(self._root, "wanted")

    def folder(self, name: str) -> AttemptFolder:
        return AttemptFolder(join(self._root, name))

    def folder_of(self, uid: str, attempt: Attempt) -> AttemptFolder:
        return self.folder(f"{uid}/{attempt.slug}")

    def want(self) -> None:
        self._store.write(self._wanted, b"")

    def keep(self, folder: AttemptFolder, result: TaskResult) -> None:
        """Enter the result of an attempt that has written to its folder here."""
        assert result.fingerprint
        found = {entry.path: entry for entry in self._store.walk(folder.path)}
        sizes = result.sizes_in(folder)
        if all(path in found and size in (None, found[path].size) for path, size in sizes.items()):
            versions = {
                path.removeprefix(folder.path): self._store.strict_version(found[path])
                for path in sizes
            }
            kept = KeptResult(attempt=folder.name, result=result, versions=versions)
            name, text = name_of(result.fingerprint), kept.model_dump_json()
            self._store.write(join(self._index, name), f"{digest(name, text)}\n{text}".encode())

    def keep_winners(self, history: History, used: list[tuple[str, str]]) -> None:
        """Enter the job's winners again where an attempt that ended later has taken their place.

        The later tasks' fingerprints name the winners, so no other attempt's result leads to them.
        """

        def restore(name: str, attempt: str) -> None:
            uid, _, slug = attempt.partition("/")
            if uid != history.uid or not (winner := Attempt.parse(slug)):
                return
            kept = self.load(name)
            if kept and kept.attempt != attempt and (result := history.result(winner)):
                self.keep(self.folder(attempt), result)

        for _ in prefetch_map(lambda each: restore(*each), dict(used).items()):
            pass

    def load(self, name: str) -> KeptResult | None:
        """Return None if the entry is missing, or does not match the checksum on its first line."""
        with suppress(MissingObjectError, ValueError):
            checksum, _, text = self._store.read(join(self._index, name)).decode().partition("\n")
            return KeptResult.model_validate_json(text) if checksum == digest(name, text) else None
        return None

    def find_all(self, fingerprints: list[Fingerprint]) -> Iterator[tuple[str, str] | str]:
        """For each, yield the name and the attempt of a result that matches, or why none does."""
        if not self._names_by_input:
            return iter(["nothing was kept before"] * len(fingerprints))
        return (prefetch_map if is_remote(self._root) else map)(self._find, fingerprints)

    def _find(self, fingerprint: Fingerprint) -> tuple[str, str] | str:
        names = self._names_by_input.get(fingerprint.input, [])
        uncombined = fingerprint.basis | {INFERRED_COMBINER: ""}
        plain = fingerprint.model_copy(update={"basis": uncombined})
        if matches := [name for name in map(name_of, (fingerprint, plain)) if name in names]:
            sound = (
                (name, kept.attempt) for name in matches if (kept := self._load_if_sound(name))
            )
            return next(sound, DAMAGED)
        changes = [
            [what for what, each in fingerprint.basis.items() if theirs.basis.get(what) != each]
            for kept in map(self.load, names[:8])
            if kept and (theirs := kept.result.fingerprint)
        ]
        if changes and (fewest := min(changes, key=len)):
            return f"{' and '.join(fewest)} changed"
        return "its input is new or changed"

    def adopt(self, job: JobPaths, history: History, may_copy: bool) -> None:
        """Keep what a job without `reuse` has finished. A local job that has ended gives it up."""
        registration = registration_of(job)
        has_ended = not may_copy or bool(registration and registration.owner is None)
        # A commit that has begun needs its parts, whoever finishes it.
        moves = (
            has_ended and _share_a_disk(job.scratch, self._work) and not job.store.stat(job.claim)
        )

        def take(record: AttemptRecord) -> None:
            assert record.result
            source, target = job.folder_of(record.attempt), self.folder_of(job.uid, record.attempt)
            sizes = record.result.sizes_in(source)
            for path, size in sizes.items():
                if path not in staged or size not in (None, staged[path]):
                    return
            for path in sizes:
                transfer = self._store.promote if moves else duplicate
                transfer(path, target.path + path.removeprefix(source.path), staged[path])
            self.keep(target, record.result)

        if moves or may_copy:
            with suppress(KubereduceError, ValueError):  # Those tasks will run again.
                staged = {entry.path: entry.size for entry in job.store.walk(job.scratch)}
                taken = set(self._store.children(join(self._root, job.uid)))
                records = [r for r in history.attempts() if r.attempt.slug not in taken]
                records = [r for r in records if r.result and r.result.fingerprint]
                for _ in prefetch_map(take, records):
                    pass

    def prune(self, uid: str, used: list[tuple[str, str]] | None) -> None:
        """Remove all but these results, each with its attempt, and what running jobs have made.

        None stands for a job without `reuse`, which leaves alone what others have asked to keep.
        """
        if not (found := self._store.children(self._root)) or (used is None and "wanted" in found):
            return
        names, attempts = ({each[at] for each in used or ()} for at in (0, 1))
        running = {each for each in uids_in(self._root) if each != uid and self._is_running(each)}
        unused, folders = [], set[str]()
        for path in self._entries:
            first, _, rest = path.removeprefix(f"{self._root}/").partition("/")
            attempt = f"{first}/{rest.partition('/')[0]}"
            if first == "index" and rest not in names:
                kept = self.load(rest) if running else None
                unused += [] if kept and kept.attempt.partition("/")[0] in running else [path]
            elif rest and first not in ("index", *running) and attempt not in attempts:
                unused.append(path)
                folders.update(map(str, Path(path).parents[: rest.count("/") + 1]))
        self._store.delete(unused)
        self._store.prune([*folders, self._index, self._root])

    def _is_running(self, uid: str) -> bool:
        if (job := History(self._work, uid).job()) is None:
            return False
        registration = registration_of(paths := JobPaths(job.spec["output"]["path"], uid))
        return bool(registration) and is_running(paths, registration) is not False

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return {entry.path: entry for entry in self._store.walk(self._root)}

    @cached_property
    def _names_by_input(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for folder, _, name in (path.rpartition("/") for path in sorted(self._entries)):
            if folder == self._index:
                found[name.partition("-")[0]].append(name)
        return found

    def _load_if_sound(self, name: str) -> KeptResult | None:
        if (kept := self.load(name)) is None:
            return None
        with suppress(KeyError, ChangedObjectError):
            folder = self.folder(kept.attempt).path
            found = {
                f: self._store.strict_version(self._entries[folder + f]) for f in kept.versions
            }
            return kept if found == kept.versions else None
        return None


def _share_a_disk(one: str, other: str) -> bool:
    with suppress(OSError):
        is_local = not (is_remote(one) or is_remote(other))
        return is_local and Path(one).stat().st_dev == Path(other).stat().st_dev
    return False
