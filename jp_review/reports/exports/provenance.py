"""Where an exported conversation comes from, without the directories of the user's machine."""

from pathlib import Path

from jp_review.core.exact_json import Json
from jp_review.sources.base import ExportableText, Source

PROVENANCE_COLUMNS = {
    "labels": "JSON",
    "attributes": "JSON",
    "source_file": "VARCHAR",
    "source_row": "INTEGER",
}


def read_provenance(source: Source, exportable: ExportableText) -> list[Json]:
    """Return the unredacted `labels`, `source_file` and `source_row` of `source`.

    `source_file` is relative to the project, or else only a file name. `source_row` counts the
    file's conversations from 1, and is None unless the file still has this one.
    """
    info, file_name = source.read_info(), None
    # The name of a JP conversation's directory has its title, in a form that no rule redacts.
    if info.path is not None and not (exportable.is_path_private or Path(info.path).is_dir()):
        path, directory = Path(info.path), source.project.directory
        is_in_project = directory is not None and path.is_relative_to(directory)
        file_name = path.relative_to(directory or "").as_posix() if is_in_project else path.name
    has_row = file_name is not None and not source.is_replaced()
    return [exportable.labels, file_name, info.position + 1 if has_row else None]
