"""Makes packages of the files that a form brings, and of the text in its editor."""

import asyncio
import hashlib
import io
import re
import shlex
import zipfile
from collections.abc import AsyncIterator, Mapping
from pathlib import PurePosixPath

from rayplex.console.visit import Visit
from rayplex.core import admission
from rayplex.core.jobs import JobRequest
from rayplex.core.names import check_name, invalid
from rayplex.core.tasks import Archive

_RUNS_A_SCRIPT = re.compile(r"python3? +(?:'([^'/]+\.py)'|([\w.-]+\.py))(?: |$)")


async def read_code(visit: Visit) -> dict[str, str]:
    """A task's package and entrypoint."""
    form, package, main, scripts = visit.form, "", "main.py", list[str]()
    if form.text("source") == "editor":
        main = form.required("filename", str, main, lambda name: check_name("file name", name))
        if form.required("code", str, ""):
            package, scripts = await _store(visit, _zipped({main: form.verbatim("code").encode()})), [main]
    elif uploaded := await read_files(visit, "files"):
        package, scripts = uploaded
        main = scripts[0] if len(scripts) == 1 else main
        if main not in scripts and not form.text("entrypoint"):
            form.fault("entrypoint", "The upload has no main.py at its top, so say what to run.")
    else:
        form.fault("files", "Choose a Python file, several files, or one zip file.")
    entrypoint = form.optional("entrypoint", str, lambda text: admission.normalise(JobRequest(text), None))
    # A new version's form opens with the old entrypoint, whatever its files are called now.
    if (
        package
        and (named := _RUNS_A_SCRIPT.match(entrypoint or ""))
        and (script := named[1] or named[2]) not in scripts
    ):
        form.fault("entrypoint", f"The code has no {script} at its top. Name another file, or leave this blank.")
    return {"package": package, "entrypoint": entrypoint or f"python {shlex.quote(main)}"}


async def read_files(visit: Visit, field: str) -> tuple[str, list[str]] | None:
    """One package, and the Python files at its top. A lone zip file is taken as it is."""
    files = {PurePosixPath(each.filename or "").name: await each.read() for each in visit.form.files(field)}
    with visit.form.blaming(field):
        if files:
            (name, content), *others = files.items()
            content = await asyncio.to_thread(_zipped, files) if others or name[-4:].lower() != ".zip" else content
            return await _store(visit, content), await asyncio.to_thread(_scripts, content)
    return None


async def read_archives(visit: Visit, field: str) -> list[Archive]:
    archives = []
    for each in visit.form.files(field):
        with visit.form.blaming(field):
            if not (name := each.filename or "").lower().endswith((".zip", ".whl")):
                raise invalid(f"the archive {name} is not a zip or wheel file.")
            archives.append(Archive(name[-255:], await _store(visit, await each.read())))
    return archives


def _zipped(files: Mapping[str, bytes]) -> bytes:
    """With no dates, so that the same files make the same package."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _scripts(content: bytes) -> list[str]:
    """As Ray unpacks it: a folder that has everything in it is left out."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        paths = [each.split("/") for each in archive.namelist() if not each.startswith("__MACOSX/")]
    depth = 2 if len({each[0] for each in paths}) == 1 and all(each[1:] for each in paths) else 1
    return [each[-1] for each in paths if len(each) == depth and each[-1].endswith(".py")]


async def _store(visit: Visit, content: bytes) -> str:
    async def whole() -> AsyncIterator[bytes]:
        yield content

    name = f"_ray_pkg_{(await asyncio.to_thread(hashlib.sha256, content)).hexdigest()[:40]}.zip"
    await visit.plane.packages.upload(visit.user, visit.workspace, name, whole())
    return name
