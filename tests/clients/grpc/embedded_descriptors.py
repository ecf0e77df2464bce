"""Prints, in base64, the descriptor set of one .proto file, from the copies that a Go program has in gzip.

Arguments: the program, and the file's name.
"""

import base64
import re
import sys
import zlib
from pathlib import Path, PurePath

from google.api import annotations_pb2, http_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

GZIP_HEADER = re.compile(rb"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\xff")

program, embedded = Path(sys.argv[1]).read_bytes(), {}
for header in GZIP_HEADER.finditer(program):
    try:
        content = zlib.decompressobj(wbits=31).decompress(program[header.start() : header.start() + 100_000])
        file = FileDescriptorProto.FromString(content)
    except (zlib.error, DecodeError):
        continue
    embedded[PurePath(file.name).name] = file

# The compiler leaves out files that only declare options.
for module in (annotations_pb2, http_pb2):
    embedded[PurePath(module.DESCRIPTOR.name).name] = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)

files = {}


def add(path):
    # A Go program registers a file by its base name, where others import it by its whole path.
    file = embedded[PurePath(path).name]
    file.name = path
    for dependency in file.dependency:
        add(dependency)
    files.setdefault(path, file)


add(sys.argv[2])
print(base64.b64encode(FileDescriptorSet(file=files.values()).SerializeToString()).decode(), end="")
