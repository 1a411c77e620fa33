"""Prints a trace as JSON, by Perfetto's own schema. An unknown field is an error."""

import sys
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace


def main(path: Path) -> None:
    """Decodes the trace at `path`."""
    trace = Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    if trace.ByteSize() != size:
        sys.exit("the trace has fields or values that Perfetto does not know")
    print(MessageToJson(trace, preserving_proto_field_name=True, indent=None))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
