"""The session's messages, built from the protos with no generated module."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessages

from servers import ROOT

SESSION_PATH = "/sidelock.v1.SessionService/Session"


@cache
def messages() -> dict[str, type[Message]]:
    with tempfile.TemporaryDirectory() as directory:
        out = Path(directory) / "descriptors"
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT}/proto"]
        flags = ["--include_imports", f"--descriptor_set_out={out}"]
        subprocess.run([*protoc, *flags, "sidelock/v1/session.proto"], check=True)
        return GetMessages(FileDescriptorSet.FromString(out.read_bytes()).file)


def kind(message: Message) -> str:
    """Which action a command has, or which event an event is."""
    return message.WhichOneof(message.DESCRIPTOR.oneofs[0].name)
