"""The resources of the host or container: CPU cores and writable directories."""

import logging
import math
import os
import tempfile
from contextlib import suppress
from pathlib import Path

# For cgroup v2 and v1, the files that hold the CPU quota and then its period.
CPU_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
logger = logging.getLogger(__name__)


class StartupError(Exception):
    """A startup failure of the server. The message states the cause in one line."""


def count_available_cores(cgroup_directory: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the number of cores in the process's affinity mask, capped by the cgroup's CPU quota."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for file_names in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # an unlimited quota is "max" in v2, and -1 in v1
            text = " ".join((cgroup_directory / name).read_text() for name in file_names)
            quota, period = map(int, text.split())
            return min(core_count, math.ceil(quota / period)) if quota > 0 else core_count
    return core_count


def get_temporary_directory() -> Path:
    """Return the system's temporary directory. Raise `StartupError` if none is writable."""
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError:
        raise StartupError("Uploads need a writable temporary directory. Set TMPDIR, or mount /tmp.") from None


def create_default_data_directory() -> Path:
    """Create a private directory under the home directory if that is writable, else under the temporary one."""
    with suppress(OSError, RuntimeError):
        directory = Path.home() / ".local/share/reward-designer"
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            return directory
    directory = get_temporary_directory() / f"reward-designer-{os.getuid()}"
    directory.mkdir(mode=0o700, exist_ok=True)
    if directory.lstat().st_uid != os.getuid():
        raise StartupError(f"{directory} belongs to another user. Set REWARD_DESIGNER_DATA_DIR.")
    logger.warning("no writable home directory, so jobs are stored in %s; set REWARD_DESIGNER_DATA_DIR", directory)
    return directory
