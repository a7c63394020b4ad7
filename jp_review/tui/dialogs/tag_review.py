"""Lets the user accept, rename or drop suggested tags, and saves the result as one undo step."""

from functools import partial

from jp_review.core.errors import InvalidInputError
from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import make_ui_run
from jp_review.notes.tags import parse_tag_name
from jp_review.services.notes import count_changed_notes
from jp_review.services.tag_suggestions import TagSuggestion, build_tagging_jobs
from jp_review.tui.dialogs.tagging import save_as_undo_step
from jp_review.tui.widgets.host import Choice, Host

_MAX_LISTED_NOTES = 5


async def review_tag_suggestions(host: Host, suggestions: list[TagSuggestion]) -> None:
    """Open a picker for each suggestion in turn, and save after the last. Esc discards them all."""
    accepted: list[TagSuggestion] = []

    async def accept_suggestion(index: int, name: str) -> None:
        try:
            accepted.append(suggestions[index]._replace(name=parse_tag_name(name)))
        except InvalidInputError as error:
            host.show_warnings(error.message)
            await review_suggestion(index)
        else:
            await review_suggestion(index + 1)

    async def review_suggestion(index: int) -> None:
        if index == len(suggestions):
            jobs = build_tagging_jobs(accepted)
            outcomes = await save_as_undo_step(host, jobs, "the suggested tags")
            host.show_status(f"Tagged {format_count(count_changed_notes(outcomes), 'note')}")
            return
        suggestion = suggestions[index]

        def build_choice(action: str, name: str) -> Choice:
            runs = [make_ui_run(f"{action} "), make_ui_run(f"#{format_single_line(name)}", "label")]
            return Choice(runs, partial(accept_suggestion, index, name), matches_prefix=False)

        texts = [note.display_text.summary for note in suggestion.notes[:_MAX_LISTED_NOTES]]
        choices = [
            build_choice("Accept", suggestion.name),
            Choice(
                [make_ui_run("Drop")], partial(review_suggestion, index + 1), matches_prefix=False
            ),
            # These rows only describe the group: choosing one reopens the picker.
            *(
                Choice(
                    [make_ui_run(format_single_line(text), "muted")],
                    partial(review_suggestion, index),
                    matches_prefix=False,
                )
                for text in (suggestion.description, *(f"  {text}" for text in texts))
            ),
        ]
        count = format_count(len(suggestion.notes), "note")
        title = f"Suggested tag {index + 1} of {len(suggestions)}, for {count}"
        await host.open_picker(title, choices, create=partial(build_choice, "Rename to"))

    await review_suggestion(0)
