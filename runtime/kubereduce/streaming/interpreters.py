"""Say which interpreter a command lacks. The shell blames the script, or says nothing clear."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from kubereduce.streaming.shell_words import programs_in

_INTERPRETER = re.compile(
    r"(python|pypy|j?ruby|perl|node(js)?|php|R(script)?|java|scala|groovy|lua|julia|[gmn]awk"
    r"|(z|k|t?c|tcl)sh)[\d.]*"
)


def missing_interpreter(command: str, search_path: str) -> str | None:
    for program in programs_in(command):
        if not (file := shutil.which(program, path=search_path)):
            if _INTERPRETER.fullmatch(Path(program).name):
                return f"The interpreter {program} is not installed. {_advice(program, '')}"
        elif (line := _shebang(file)).endswith("\r"):
            return (
                f"{program} has Windows line ends (CRLF), so its first line names the interpreter "
                f"{line.strip()!r} with a carriage return after it. Save it with LF line ends."
            )
        elif words := line.split():
            if Path(words[0]).name == "env":
                words[1:] = [word for word in words[1:] if not re.match(r"-|\w+=", word)]
            for name in words[: 2 if Path(words[0]).name == "env" else 1]:
                if not shutil.which(name, path=search_path):
                    return (
                        f"The first line of {program} names the interpreter {name}, which is not "
                        f"installed. {_advice(name, '#!/usr/bin/env ')}"
                    )
    return None


def _shebang(file: str) -> str:
    with suppress(OSError), Path(file).open("rb") as script:
        if script.read(2) == b"#!":
            return script.readline(256).decode(errors="replace").removesuffix("\n")
    return ""


def _advice(interpreter: str, prefix: str) -> str:
    install = "it, which on a cluster takes a custom pod.image."
    if "python" in interpreter:
        return f"Use `{prefix}python3`, or install {install}"
    return f"Install {install}"
