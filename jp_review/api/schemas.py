"""The schema registry, for the library's users."""

from collections.abc import Iterator, Mapping, Sequence

from jp_review.api.warnings import unwrap_result
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.project import Project
from jp_review.schemas.registration import StoredNote, archive_schema, register_schema
from jp_review.schemas.schema import EVIDENCE_FIELD, TAGS_FIELD, Schema
from jp_review.services.note_lists import list_stored_notes
from jp_review.services.results import Progress


class Schemas:
    """Get this from `Workspace.schemas`."""

    def __init__(self, project: Project, progress: Progress | None) -> None:
        self._project, self._progress = project, progress

    def register(
        self,
        name: str,
        json_schema: Json,
        *,
        identity: Sequence[str] | None = None,
        promote: Mapping[str, str] | None = None,
    ) -> Schema:
        """Store a schema, or its next version if that is backward compatible.

        With `identity`, only the latest note counts among those on one target that agree on these
        fields. `promote` maps dotted paths to `str`, `f64`, `i64` or `bool`, as SQL columns.
        """
        return register_schema(
            self._project.workspace.parent,
            self._project.get_schema_registry(),
            name,
            json_schema,
            identity,
            promote or {},
            self._list_stored_notes,
        )

    def extend(self, name: str, field: str) -> Schema:
        """Register a schema's next version, with the built-in schemas' `tags` or `evidence`."""
        if field not in (TAGS_FIELD, EVIDENCE_FIELD):
            raise InvalidInputError(
                f"`field` must be {TAGS_FIELD} or {EVIDENCE_FIELD}, got {field!r}."
            )
        return self.register(
            name, self._project.get_schema_registry().build_extended_document(name, field)
        )

    def _list_stored_notes(self) -> Iterator[StoredNote]:
        for note in unwrap_result(list_stored_notes(self._project, self._progress)):
            yield StoredNote(
                f"{note.id} in {note.conversation or 'the project'}", note.schema, note.data
            )

    def get(self, name: str, version: int | None = None) -> Schema:
        """Return a version; by default the latest that is not archived."""
        return self._project.get_schema_registry().get_schema(name, version)

    def archive(self, name: str, version: int | None = None) -> Sequence[Schema]:
        """Hide one version, or all, from new notes. Existing notes stay valid."""
        return archive_schema(
            self._project.workspace.parent, self._project.get_schema_registry(), name, version
        )

    def list(self, *, include_archived: bool = False) -> Sequence[Schema]:
        """Return every version of every schema; archived ones only with `include_archived`."""
        return [
            s
            for s in self._project.get_schema_registry().list_all_versions()
            if include_archived or not s.archived
        ]
