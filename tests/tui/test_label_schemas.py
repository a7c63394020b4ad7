"""Which list items count as labelled."""

from jp_review import Target
from jp_review.anchors.links import parse_link
from tests.support.driving import run_app


async def test_unlabelled_filter_uses_chosen_schema(conversation, workspace):
    workspace.schemas.register("policy", {"properties": {"grade": {"enum": ["pass", "fail"]}}})
    conversation.add({"outcome": "pass"}, schema="eval.quality")
    conversation.add({"verdict": "wrong"}, Target(quote="zebra"))
    links = [f"jp://{conversation.id}", conversation.grep("zebra")[0].link]
    async with run_app(links=list(map(parse_link, links)), size=(130, 30)) as driver:
        await driver.press_keys("f")
        assert "0 results · 2 labelled by you" in driver.text
        await driver.press_keys("S", *"policy", "enter")
        assert "2 results" in driver.text and "labelled by you" not in driver.text
        await driver.press_keys("1")
        assert "1 result · 1 labelled by you" in driver.text
        await driver.press_keys("S", *"review-note", "enter")
        assert "1 result · 1 labelled by you" in driver.text
        assert "the conversation" in driver.text
