"""The steps of a compaction as separate calls, which lets a test act between them."""

import base64
import json

import pyarrow as pa


def plan(lake, **named):
    return [row["task"] for row in lake.call("plan_compaction", policy="bin_pack", **named)]


def execute(con, task, more=""):
    ((result,),) = con.execute(f"FROM execute_compaction(?{more})", [task]).fetchall()
    return result


def executed(lake, **named):
    """The results of all that is due."""
    return [execute(lake.con, task) for task in plan(lake, **named)]


def commit(lake, results):
    return lake.column("SELECT status FROM commit_compaction('lake', ?, on_error => 'report')", results)


def unpacked(parcel):
    packed = pa.BufferReader(base64.b64decode(parcel.split(":")[3]))
    return pa.CompressedInputStream(packed, "zstd").read().decode()


def edited(parcel, edit):
    """The parcel after `edit` has changed its JSON in place."""
    contents = json.loads(unpacked(parcel))
    edit(contents)
    packed = pa.compress(json.dumps(contents).encode(), "zstd", asbytes=True)
    return f"{parcel.rpartition(':')[0]}:{base64.b64encode(packed).decode()}"
