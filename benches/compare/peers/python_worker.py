"""Does a job once for each line of input, and prints a line of JSON about each run.

Arguments: `python` or `pandas`, a query, and the statements to run before it; or `happybase`, the
gateway's port on 127.0.0.1, a table of narrow rows with evenly spread keys, and a process count.
"""

import json
import multiprocessing
import sys
import time
from collections.abc import Callable

import happybase
import pandas as pd

import datafusion_hbase

# What it gives, and the CPU time of other processes.
Job = Callable[[], tuple[pd.DataFrame | list, float]]


def load_piece(port: int, table: str, piece: int, pieces: int) -> tuple[pd.DataFrame, float]:
    def bound(index: int) -> bytes | None:
        return (index * 65536 // pieces).to_bytes(2, "big") if 0 < index < pieces else None

    cpu = time.process_time()
    source = happybase.Connection("127.0.0.1", port).table(table)
    rows = [
        (
            key,
            int.from_bytes(cells[b"f:a"], "big", signed=True),
            int.from_bytes(cells[b"f:b"], "big", signed=True),
            cells[b"f:c"].decode(),
            cells[b"f:d"].decode(),
        )
        for key, cells in source.scan(bound(piece), bound(piece + 1), batch_size=10_000)
    ]
    return pd.DataFrame(rows, columns=["id", *"abcd"]), time.process_time() - cpu


def happybase_job(port: str, table: str, processes: str) -> Job:
    pool = multiprocessing.Pool(int(processes))
    pieces = [(int(port), table, piece, int(processes)) for piece in range(int(processes))]

    def run() -> tuple[pd.DataFrame, float]:
        frames, cpu = zip(*pool.starmap(load_piece, pieces), strict=True)
        return pd.concat(frames), sum(cpu)

    return run


def our_job(kind: str, query: str, *statements: str) -> Job:
    context = datafusion_hbase.session_context()
    for statement in statements:
        context.sql(statement)
    # The first conversion imports much of PyArrow.
    context.sql("SELECT 'a'").to_pandas()
    if kind == "pandas":
        return lambda: (context.sql(query).to_pandas(), 0.0)
    return lambda: (context.sql(query).collect(), 0.0)


def main() -> None:
    kind, *arguments = sys.argv[1:]
    job = happybase_job(*arguments) if kind == "happybase" else our_job(kind, *arguments)
    print("ready", flush=True)
    for _ in sys.stdin:
        start, cpu = time.perf_counter(), time.process_time()
        result, other_cpu = job()
        seconds, cpu = (
            time.perf_counter() - start,
            time.process_time() - cpu + other_cpu,
        )
        if kind == "python":
            values = [column[0].as_py() for column in result[0].columns]
        else:
            values = [len(result), result["b"].sum()]
        del result
        print(json.dumps([seconds, cpu, ",".join(map(str, values))]), flush=True)


if __name__ == "__main__":
    main()
