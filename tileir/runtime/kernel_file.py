"""The file of a saved kernel: the line `tileir kernel <version> <bytes> <SHA-256>`, then that many bytes of JSON.

The version covers the JSON's fields and the meaning of the launch plan, whose slots the PTX reads. A change to either
raises it, and `read` goes on taking every earlier version.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import uuid
from dataclasses import dataclass

from tileir.errors import CompileError, LaunchError
from tileir.launch_plan import LaunchPlan
from tileir.runtime.binary import Binary
from tileir.runtime.signature import Parameter

FORMAT_VERSION = 4
"""Version 2 added views, 3 the plan's `cluster_axis` and `pairs_any_grid`, and 4 a tensor map's `element`."""

_MAGIC = b"tileir kernel "
_HEADER = re.compile(rb"tileir kernel (\d{1,9}) (?:(\d{1,12}) ([0-9a-f]{64})\n)?")
_HEADER_BYTES = 128
_AGAIN = "copy it again, or compile and save the kernel again"


@dataclass(frozen=True)
class Contents:
    name: str
    target: str
    parameters: tuple[Parameter, ...]
    binary: Binary


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    for parameter in contents.parameters:
        if parameter.kind == "list":
            raise CompileError(
                f"{parameter.name} is a list of arrays, and a saved kernel takes only arrays, views, numbers and None. "
                "Launch this kernel from its source."
            )
        for part, text in parameter.structure.items():
            if text is None:
                raise CompileError(
                    f"{part} cannot be saved, as no other process could tell whether it is the same. Let the view's "
                    "functions read only views, numbers, NumPy tables, functions and plain objects of those."
                )
    fields = {
        "name": contents.name,
        "target": contents.target,
        "parameters": [parameter.to_fields() for parameter in contents.parameters],
        "plan": json.loads(contents.binary.plan.to_json()),
        "ptx": contents.binary.code.decode(),
    }
    body = json.dumps(fields).encode() + b"\n"
    header = _MAGIC + f"{FORMAT_VERSION} {len(body)} {hashlib.sha256(body).hexdigest()}\n".encode()
    partial = f"{os.fspath(path)}.{uuid.uuid4().hex}.partial"  # a server may be loading the old file meanwhile
    try:
        with open(partial, "wb") as file:
            file.write(header + body)
        os.replace(partial, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise CompileError(f"{os.fspath(path)} cannot be written ({error.strerror}): choose another path.") from None


def read(path: str | os.PathLike[str]) -> Contents:
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            header = file.readline(_HEADER_BYTES)
            size, checksum = _parse_header(name, header)
            body = file.read()
    except OSError as error:
        raise LaunchError(f"{name} cannot be read ({error.strerror}): check the path.") from None
    if len(body) < size:
        raise LaunchError(f"{name} is truncated, with {len(body)} of its {size} bytes: {_AGAIN}.")
    if hashlib.sha256(body).hexdigest() != checksum:
        raise LaunchError(f"{name} is damaged, and fails its checksum: {_AGAIN}.")
    try:
        fields = json.loads(body)
        binary = Binary(fields["ptx"].encode(), LaunchPlan.from_json(json.dumps(fields["plan"])))
        parameters = tuple(map(Parameter.from_fields, fields["parameters"]))
        return Contents(fields["name"], fields["target"], parameters, binary)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise LaunchError(f"{name} has fields that this release does not know: upgrade tileir, or {_AGAIN}.") from None


def _parse_header(name: str, header: bytes) -> tuple[int, str]:
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise LaunchError(f"{name} is not a saved kernel: make one with kernel.compile(...).save(path).")
    match = _HEADER.match(header)
    if match and int(match[1]) > FORMAT_VERSION:
        raise LaunchError(
            f"{name} is in format {int(match[1])}, from a newer release, and this one reads up to format "
            f"{FORMAT_VERSION}: upgrade tileir, or save the kernel with this release."
        )
    if not match or not match[2]:
        raise LaunchError(f"{name} is truncated or damaged in its first line: {_AGAIN}.")
    return int(match[2]), match[3].decode()
