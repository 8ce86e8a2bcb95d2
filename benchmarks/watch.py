"""watch.py CORES COMMAND...: run the command on that many cores, and print its seconds and two peaks in GiB.

The first is of all resident memory. The second leaves out mapped files, whose pages the system takes back at need.
"""

import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

anonymous_kib_samples = [0]


def sample_memory(process_id: int) -> None:
    """Record the anonymous resident memory of `process_id` every 50 ms until it exits."""
    with suppress(OSError):
        while match := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text()):
            anonymous_kib_samples.append(int(match[1]))
            time.sleep(0.05)


os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
start_time = time.perf_counter()
child = subprocess.Popen(sys.argv[2:], stdout=sys.stderr)
threading.Thread(target=sample_memory, args=[child.pid], daemon=True).start()
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start_time, usage.ru_maxrss / 2**20, max(anonymous_kib_samples) / 2**20)
sys.exit(os.waitstatus_to_exitcode(status))
