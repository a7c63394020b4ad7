import pytest

from jp_review import Filter, Target
from jp_review.reports.stats.coefficients import compute_cohens_kappa
from tests.support.jp import make_assistant_message


# The values are those of scikit-learn's `cohen_kappa_score`.
@pytest.mark.parametrize(
    ("first", "second", "kappa"),
    [
        ("ppffpfppfp", "pfffpfpppp", 0.583333333333),
        ("wckwckwwkd", "wkkwcwwckd", 0.571428571429),
        ("pfpf", "fpfp", -1.0),
        ("pppf", "pppp", 0.0),
        ("abc", "abc", 1.0),
    ],
)
def test_cohens_kappa(first, second, kappa):
    assert compute_cohens_kappa(list(zip(first, second, strict=True))) == pytest.approx(kappa)


def test_kappa_is_undefined_for_constant_verdicts():
    assert compute_cohens_kappa([("a", "a")] * 3) is None


def test_demo_counts_numbers_and_agreement(demo, cli):
    (quality,) = cli.json("stats", "--schema", "eval.quality", "--by", "model")
    assert [(g["name"], g["counts"]["outcome"]) for g in quality["groups"]] == [
        ("demo/finch-2", {"pass": 3, "fail": 3}),
        ("demo/finch-1", {"pass": 1, "fail": 1}),
    ]
    assert quality["groups"][1]["numbers"]["score"]["mean"] == pytest.approx(0.6)
    (pair,) = quality["agreement"]
    assert (pair["pairs"], pair["agreement"], pair["kappa"]) == (4, 0.5, 0)
    assert pair["confusion"] == {"pass": {"pass": 1, "fail": 1}, "fail": {"pass": 1, "fail": 1}}
    assert all(item["link"] in cli("stats").out for item in pair["disagreements"])


def add_verdict(conversation, author, verdict, **target):
    return conversation.add({"verdict": verdict}, Target(**target), author=author)


def test_latest_verdict_of_each_author_is_paired(conversation, workspace):
    add_verdict(conversation, "a", "keep", quote="all tests")
    add_verdict(conversation, "a", "wrong", quote="single line")
    add_verdict(conversation, "b", "wrong", entry="@6")
    (pair,) = workspace.stats()[0].agreement
    assert (pair.pairs, pair.agreement) == (1, 1)


def test_verdicts_on_identical_text_are_paired(conversation, workspace):
    for author, order in (("a", 1), ("b", -1)):
        for verdict, quote in [("keep", "all tests"), ("wrong", "single line")][::order]:
            add_verdict(conversation, author, verdict, quote=quote)
    (pair,) = workspace.stats()[0].agreement
    assert (pair.pairs, pair.kappa) == (2, 1)


def test_note_copied_to_forks_counts_once(conversation, workspace):
    add_verdict(conversation, "a", "keep", entry="@2")
    add_verdict(conversation, "b", "wrong", entry="@2")
    workspace.conversation(conversation.fork().id).fork()
    (stats,) = workspace.stats()
    assert (len(workspace.notes()), stats.notes, stats.agreement[0].pairs) == (6, 2, 1)
    assert workspace.stats(Filter(author="a"))[0].notes == 1


def test_copy_of_superseded_verdict_is_not_counted(conversation, workspace):
    for author in "ab":
        conversation.add({"outcome": "pass"}, schema="eval.quality", author=author)
    conversation.fork()
    conversation.add({"outcome": "fail"}, schema="eval.quality", author="a")
    (stats,) = workspace.stats()
    assert (stats.notes, stats.agreement[0].pairs, stats.agreement[0].agreement) == (2, 1, 0)


def test_copied_note_counts_with_latest_edit(conversation, workspace):
    first, second = (add_verdict(conversation, author, "keep", entry="@2") for author in "ab")
    workspace.conversation(conversation.fork().id).edit(first.id, merge={"verdict": "wrong"})
    conversation.edit(second, merge={"verdict": "wrong"})
    (stats,) = workspace.stats()
    assert stats.groups[0].counts["verdict"]["wrong"] == 2
    assert stats.agreement[0].confusion == {"wrong": {"wrong": 1}}


def test_list_value_rates_are_per_note(conversation, workspace, cli):
    tags = {"type": "array", "items": {"enum": ["a", "b"]}}
    workspace.schemas.register("tagged", {"properties": {"tags": tags}})
    conversation.add({"tags": ["a", "b"]}, schema="tagged")
    assert cli("stats").out.count("100%  21%–100%") == 2


# From scikit-learn 1.9.1, with quadratic weights and the labels 1 to 5.
@pytest.mark.parametrize(
    ("first", "second", "kappa"),
    [
        ("1234512345", "1235412335", 0.9230769231),
        ("1155", "1254", 0.9230769231),
        ("5432", "1234", -0.7142857143),
    ],
)
def test_weighted_kappa_for_ratings(jp, workspace, first, second, kappa):
    conversation = workspace.conversation(
        jp.create_conversation([make_assistant_message(str(n)) for n in range(12)]).id
    )
    add_ratings(conversation, workspace, {"type": "integer"}, first, second)
    assert workspace.stats()[0].agreement[0].weighted_kappa == pytest.approx(kappa)


def add_ratings(conversation, workspace, field, *authors, value=int):
    workspace.schemas.register("r", {"properties": {"x": field}})
    for author, verdicts in enumerate(authors):
        for entry, verdict in zip(conversation.entries()[1:], verdicts, strict=False):
            if verdict != ".":
                conversation.add({"x": value(verdict)}, entry, schema="r", author=str(author))


# From the `krippendorff` package, at the nominal and the interval level.
@pytest.mark.parametrize(("value", "alpha"), [(str, 0.5824742268), (int, 0.6138917263)])
def test_krippendorffs_alpha_for_three_authors(jp, workspace, cli, value, alpha):
    conversation = workspace.conversation(
        jp.create_conversation([make_assistant_message(str(n)) for n in range(12)]).id
    )
    field = {"enum": [value(n) for n in range(1, 6)]}
    add_ratings(
        conversation, workspace, field, "12332141.2", "1233224125", ".3332342251", value=value
    )
    (reliability,) = workspace.stats()[0].reliability
    assert (reliability.places, reliability.unpaired) == (10, 1)
    assert reliability.alpha == pytest.approx(alpha)
    assert f"alpha {alpha:.2f} · 1 verdict found no partner" in cli("stats").out


def test_set_agreement_ignores_order(conversation, workspace):
    field = {"type": "array", "items": {"enum": ["a", "b"]}}
    add_ratings(conversation, workspace, field, ["ab", "a", ""], ["ba", "a", ""], value=list)
    (pair,) = workspace.stats()[0].agreement
    assert (pair.pairs, pair.agreement, pair.kappa) == (3, 1, 1)


def test_verdicts_are_paired_only_by_overlap(conversation, workspace):
    add_verdict(conversation, "a", "wrong", quote="Yes: all tests pass. T")
    add_verdict(conversation, "a", "keep", quote="The fix is a single line.")
    add_verdict(conversation, "a", "check", quote="red door")
    add_verdict(conversation, "b", "keep", quote="fix is a single line")
    add_verdict(conversation, "b", "wrong", quote="all tests pass")
    add_verdict(conversation, "b", "keep", quote="red car")
    (pair,) = workspace.stats()[0].agreement
    assert (pair.pairs, pair.agreement, pair.unpaired) == (2, 1, 2)
