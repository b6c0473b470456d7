"""Submit a job with its local files, or attach to it if it was submitted before."""

import hashlib
import json
import secrets
from collections import Counter
from collections.abc import Callable
from socket import gethostname
from typing import Any

from kubereduce.client.copy import Copy, describe, files_at, transfer
from kubereduce.client.download import DOWNLOAD_ANNOTATION, Download
from kubereduce.client.handle import STORE_LOCK, JobHandle
from kubereduce.client.jobs import Cluster, NameTakenError
from kubereduce.client.staging import Staging
from kubereduce.commit.committer import in_turn
from kubereduce.commit.paths import JobPaths
from kubereduce.commit.preconditions import check_apart, check_available
from kubereduce.errors import JobError, UsageError
from kubereduce.formats.input.globs import paths_that_match
from kubereduce.formats.input.listing import files_to_copy
from kubereduce.k8s_names import GROUP
from kubereduce.kube.api import UnreachableError
from kubereduce.kube.job import Job
from kubereduce.manifest import STANDARD_OUTPUT, Manifest, with_paths
from kubereduce.spec import Input, JobSpec
from kubereduce.spec.base import source_and_name
from kubereduce.spec.validation import (
    MAX_NAME_LENGTH,
    STORE_PREFIX,
    cluster_problems,
    paths_in_spec,
)
from kubereduce.storage import Entry, is_remote, join, store_for
from kubereduce.workspace.code_folder import code_files

_DIGEST_ANNOTATION = f"{GROUP}/digest"
# A larger file counts by its size and time, and not by its content.
_HASHED_BYTES = 2**24
_SUFFIX_BYTES = 3


def fresh_name(stem: str) -> str:
    room = MAX_NAME_LENGTH - 2 * _SUFFIX_BYTES - 1
    return f"{stem[:room].rstrip('-.')}-{secrets.token_hex(_SUFFIX_BYTES)}"


def submit(
    manifest: Manifest,
    name: str | None,
    namespace: str | None,
    context: str | None,
    tell: Callable[[str], None],
    root: str | None = None,
) -> JobHandle:
    """`root` is where to stage local files, if not where the storage Secret says."""
    cluster = Cluster(namespace or manifest.metadata.get("namespace"), context)
    name, digest = name or fresh_name(manifest.name), _digest(manifest)
    if not (job := cluster.find(name)):
        annotations = {**(manifest.metadata.get("annotations") or {}), _DIGEST_ANNOTATION: digest}
        annotations.pop(DOWNLOAD_ANNOTATION, None)  # The manifest may be a copy of another job.
        labels = manifest.metadata.get("labels") or {}
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        try:
            job = _start(cluster, manifest, metadata, root, tell)
        except NameTakenError:  # Another process was quicker.
            job = cluster.job(name)
        else:
            tell(f"Submitted {name}")
            return JobHandle(cluster, job, is_submitter=True)
    if job.deleting or job.annotations.get(_DIGEST_ANNOTATION) != digest:
        raise UsageError(
            f"the job {name} already exists, with other settings, code or local files. "
            f"Choose another name, or delete it: kubectl delete mrj -n {job.namespace} {name}"
        )
    tell(f"Continuing {name}" if job.can_retry else f"Attached to {name}")
    job = cluster.retry(job, job.spec) if job.can_retry else job
    return JobHandle(cluster, job, is_submitter=True)


def _digest(manifest: Manifest) -> str:
    """Digest what the user gave, since the job's own spec names a fresh staging folder."""
    spec = manifest.writing_to(STORE_PREFIX).spec.model_copy(update={"work_path": None})
    files = [each.source for each in uploads_for(spec, STORE_PREFIX)[1]]
    contents = {name: _hash(content) for name, content in (manifest.config_map or {}).items()}
    for file in files:
        is_small = file.size <= _HASHED_BYTES
        contents[file.path] = (
            _hash(store_for(file.path).read(file.path)) if is_small else file.version
        )
    return _hash(json.dumps([manifest.spec.to_json(), contents], sort_keys=True).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _start(
    cluster: Cluster,
    manifest: Manifest,
    metadata: dict[str, Any],
    root: str | None,
    tell: Callable[[str], None],
) -> Job:
    spec, output, name = manifest.spec, manifest.spec.output, metadata["name"]
    if not local_paths(spec) and manifest.config_map is None:
        return _create(cluster, metadata, spec)

    with STORE_LOCK, cluster.storage(spec.storage_secret) as variables:
        root = _root(root or variables.get("KUBEREDUCE_STAGING"), output.path, cluster.namespace)
        staging = Staging.fresh(cluster, root, name)
        if not is_remote(output.path):
            spec = manifest.writing_to(staging.output).spec
        if spec.work_path and not is_remote(spec.work_path):
            if is_remote(output.path):
                raise UsageError(
                    "a job on the cluster whose output is in S3 needs its workPath there"
                )
            spec = spec.model_copy(update={"work_path": None})  # The delivery fills it.
        inputs = staging.uploads
        if spec.reuse:
            # A task is reused only if its input has the same path, and its results are found again.
            lasting = staging.lasting_folder(manifest.spec)
            inputs = join(lasting, "inputs")
            if not (is_remote(output.path) or spec.work_path):
                spec = spec.model_copy(update={"work_path": join(lasting, "work")})
        spec, copies = uploads_for(spec, staging.uploads, inputs)
        if download := _download_to(manifest.spec, copies):
            metadata["annotations"][DOWNLOAD_ANNOTATION] = download.model_dump_json()
        config_map_folder = join(staging.uploads, "_config_map")
        if manifest.config_map is not None:
            spec = _with_code_in(config_map_folder, spec)

        # Whatever the cluster would refuse, it should refuse before a long upload.
        _create(cluster, metadata, spec, dry_run=True)
        staging.sweep_others(variables)
        try:
            if copies:
                tell(f"Uploading {describe(copies)}")
            if spec.reuse:  # The job must not read what has been removed here since the last time.
                found = {entry.path for entry in store_for(inputs).walk(inputs)}
                store_for(inputs).delete(found - {each.target for each in copies})
            transfer(copies)
            for file, content in (manifest.config_map or {}).items():
                store_for(config_map_folder).write(join(config_map_folder, file), content)
            job = _create(cluster, metadata, spec)
        except UnreachableError:
            raise  # The job may exist, and need its files.
        except BaseException:
            store_for(staging.folder).delete_folder(staging.folder)
            raise
        staging.mark(delivered=False)
    return job


def _download_to(spec: JobSpec, uploads: list[Copy]) -> Download | None:
    from kubereduce.tasks.plan import check_outside_input

    output = spec.output
    if is_remote(output.path) or output.path == STANDARD_OUTPUT:
        return None
    check_apart(output.path, (each.source.path for each in uploads))
    check_outside_input(spec)
    paths = JobPaths(output.path, uid="")
    replaces = in_turn(paths, output, lambda: check_available(output, paths.uid))
    return Download(
        host=gethostname(), folder=output.path, work_path=spec.work_path, replaces=replaces
    )


def _create(
    cluster: Cluster, metadata: dict[str, Any], spec: JobSpec, dry_run: bool = False
) -> Job:
    if problems := cluster_problems(metadata["name"], spec):
        raise UsageError("\n  ".join(["the cluster would refuse this job:", *problems]))
    return cluster.create(metadata, spec, dry_run=dry_run)


def _root(named: str | None, output: str, namespace: str) -> str:
    if named and not is_remote(named):
        raise UsageError(f"the staging folder {named} must be in the cluster's store")
    if named or is_remote(output):
        return named or "/".join([*output.split("/")[:3], "_submitted"])
    raise UsageError(
        f"this job has local files, and no storage Secret in namespace {namespace} has a "
        "KUBEREDUCE_STAGING to say where they go. Add --staging s3://BUCKET/FOLDER; or, for the "
        "chart's store, list the namespace in its jobNamespaces."
    )


def _with_code_in(folder: str, spec: JobSpec) -> JobSpec:
    """Return the manifest's ConfigMap as files: in the cluster, every submit would share it."""
    assert spec.code
    code = spec.code.model_copy(update={"config_map": None, "path": folder})
    return spec.model_copy(update={"code": code})


def local_paths(spec: JobSpec) -> list[str]:
    side_files = (".files", ".archives")
    paths = (source_and_name(p)[0] if f.endswith(side_files) else p for f, p in paths_in_spec(spec))
    return [path for path in paths if not is_remote(path)]


def uploads_for(
    spec: JobSpec, mirror: str, input_mirror: str | None = None
) -> tuple[JobSpec, list[Copy]]:
    """Return the spec with its local paths below the mirrors, and just the files that it reads.

    The job's output must be in the store already.
    """
    code, top = spec.code.path if spec.code else None, input_mirror or mirror
    copies: list[Copy] = []

    def mirrored(source: Input) -> Input:
        source, files = _inputs(source)
        copies.extend(Copy(file, top + file.path) for file in files)
        paths = [path if is_remote(path) else top + path for path in source.paths]
        exclude = [top + glob if glob.startswith("/") else glob for glob in source.exclude]
        return source.model_copy(update={"paths": paths, "exclude": exclude})

    # The inputs have a mirror of their own.
    others = spec.with_inputs(lambda _: Input(inline=""))
    side_files = Counter(local_paths(others)) - Counter([code or ""])
    files = [file for path in side_files for file in _files(path)]
    moved = spec.with_inputs(mirrored)
    if code and not is_remote(code):
        is_folder = store_for(code).children(code)
        files += code_files(code, spec).values() if is_folder else _files(code)
    copies += [Copy(file, mirror + file.path) for file in files]
    others = with_paths(others, lambda path: path if is_remote(path) else mirror + path)
    return others.model_copy(update={"input": moved.input, "inputs": moved.inputs}), [
        *dict.fromkeys(copies)
    ]


def _inputs(source: Input) -> tuple[Input, list[Entry]]:
    """An empty output, or a link to files that are listed already, has nothing to upload.

    The cluster would find no file for such a path, so it is taken out.
    """
    local = [path for path in source.paths if not is_remote(path)]
    files = files_to_copy(source.model_copy(update={"paths": local}))
    paths = [
        kept
        for path in source.paths
        for kept in ([path] if is_remote(path) else paths_that_match(path, files))
    ]
    inline = None if paths else source.inline or ""
    return source.model_copy(update={"paths": paths, "inline": inline}), files


def _files(path: str) -> list[Entry]:
    if files := files_at(path):
        return files
    raise JobError(f"{path} does not exist")
