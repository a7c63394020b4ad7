"""The directory of a Harbor trial: its task, its results, and which file is its trajectory."""

from pathlib import Path

from jp_review.core import files
from jp_review.core.exact_json import Json
from jp_review.sources.readers.attributes import omit_empty_values, omit_keys
from jp_review.sources.readers.log_files import decode_line
from jp_review.sources.readers.run_labels import decode_name

# In order of preference. The first is the one that stored format 2 could read.
_TRAJECTORY_PATTERNS = ("trajectory.json*", "*.atif.jsonl*", "*.atif-e.jsonl*")


def is_trial_trajectory(path: Path) -> bool:
    """Return whether `path` is its trial's main trajectory, which supersedes the other logs."""
    if path.parent.name != "agent":
        return False
    matches = (sorted(path.parent.glob(pattern)) for pattern in _TRAJECTORY_PATTERNS)
    return next(filter(None, matches), [None])[0] == path


def list_reward_files(path: Path) -> list[Path]:
    """Return the possible reward paths for a log in `agent/`, existing or not, else []."""
    names = ("reward.json", "reward.txt") if path.parent.name == "agent" else ()
    return [path.parent.parent / "verifier" / name for name in names]


def read_rewards(path: Path) -> dict[str, Json]:
    """Return the rewards in the first valid reward file of the log at `path`, or {}."""
    for reward_file in list_reward_files(path):
        if (value := decode_line(files.read_file(reward_file).data, "", [])) is not None:
            return value if isinstance(value, dict) else {"reward": value}
    return {}


def list_result_files(path: Path) -> list[Path]:
    """Return the paths of the result and of the verifier's output, for the trajectory `path`."""
    trial_directory = path.parent.parent
    return [trial_directory / "result.json", trial_directory / "verifier" / "test-stdout.txt"]


def _read_trial_file(path: Path, file: Path) -> bytes:
    """Return `file`; b"" if it links out of the trial of `path`, since attributes are shared."""
    is_inside = file.resolve().is_relative_to(path.parent.parent.resolve())
    return files.read_file(file).data if is_inside else b""


def _read_result(path: Path, problems: list[str]) -> dict[str, Json]:
    """Return the result of the trial of `path`, without its configuration."""
    file = list_result_files(path)[0]
    return omit_keys(decode_line(_read_trial_file(path, file), str(file), problems), ("config",))


def read_task_name(path: Path) -> str:
    """Return the task of the trial of `path`. Its directory is named `<task>__<random ID>`."""
    if isinstance(name := _read_result(path, []).get("task_name"), str) and name:
        return name
    trial_name = decode_name(path.parent.parent.name)
    return trial_name.rpartition("__")[0] or trial_name


def read_attributes(path: Path, problems: list[str]) -> dict[str, Json]:
    """Return the rewards, the result and the verifier's output of the trial of `path`."""
    output = _read_trial_file(path, list_result_files(path)[1]).decode(errors="replace")
    result = omit_empty_values(_read_result(path, problems))
    return read_rewards(path) | result | {"verifier_output": output}


def is_bookkeeping_file(path: Path) -> bool:
    """Return whether `path` is a configuration or a result of a trial or of a job."""
    if path.name in ("config.json", "result.json", "lock.json"):
        return (path.parent / "agent").is_dir() or any(path.parent.glob("*/agent"))
    return any(
        parent.name in ("agent", "verifier", "artifacts") and (parent.parent / "verifier").is_dir()
        for parent in path.parents
    )
