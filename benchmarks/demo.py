"""The whole demo, once installed, and the commands that must answer at once."""

import tempfile

from benchmarks.commands import finesse
from benchmarks.record import record


def measure(folder):
    work = "`finesse demo`, with eight models at two horizons"
    record("demo", work=work, ours=finesse("demo", folder).seconds, target="120 s")
    for name, command in {"help": ["--help"], "status": ["status", f"{folder}/job.yaml"]}.items():
        record(
            f"command_{name}",
            work=f"`finesse {command[0]}`",
            ours=sorted(finesse(*command).seconds for _ in range(9))[4],
            target="0.3 s",
            note="Median of nine" + (", on the finished demo." if command[1:] else "."),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(scratch)
