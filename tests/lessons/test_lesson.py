import random
from dataclasses import replace

import pytest

from orchestra.lessons.cited_code import corrected_lines, has_lapsed
from orchestra.lessons.lesson import MAX_BYTES, MAX_LESSONS, MAX_REMOVALS, Lesson, LessonSet, id_for


def lesson(number, files=("a.py",)):
    return Lesson(id_for(str(number)), f"Rule {number}.", files, "maintainer", added_at=f"{number:05}")


class Files(dict):
    read = dict.get


def test_merging_in_any_order_keeps_every_addition_and_every_removal():
    for seed in range(30):
        chance = random.Random(seed)
        sets, added, removed = [LessonSet()] * 3, set(), set()
        for number in range(30):
            who, action = chance.randrange(3), chance.choice(["add", "remove", "merge"])
            if action == "add":
                sets[who] = sets[who].merge(LessonSet((lesson(number),)))
                added.add(lesson(number).id)
            elif action == "remove" and sets[who].lessons:
                removed.add(gone := chance.choice(sets[who].lessons).id)
                sets[who] = sets[who].without([gone])
            else:
                sets[who] = sets[who].merge(chance.choice(sets))
        a, b, c = sets
        merged = a.merge(b).merge(c)
        assert merged == c.merge(b.merge(a)) == LessonSet.parse(merged.encode())
        assert {each.id for each in merged.lessons} == added - removed


def test_the_oldest_lapsed_lessons_make_room_first_and_then_the_oldest():
    full = LessonSet(tuple(map(lesson, range(MAX_LESSONS + 2))))
    assert set(full.within_limits(lambda each: each.added_at >= "00050").removed) == {
        id_for("50"),
        id_for("51"),
    }
    assert set(full.within_limits(lambda each: each == lesson(50)).removed) == {id_for("50"), id_for("0")}


def test_a_set_that_was_cut_to_size_can_be_read_again():
    long_names = tuple(f"{number}{'é' * 400}" for number in range(10))
    removed = {id_for(f"old {number}"): "2020" for number in range(MAX_REMOVALS + 5)}
    large = LessonSet(tuple(lesson(number, long_names) for number in range(15)), removed)
    fitted = large.within_limits(lambda _: False)
    assert len(fitted.encode()) <= MAX_BYTES < len(large.encode())
    assert len(fitted.removed) == MAX_REMOVALS and fitted.lessons[-1] == large.lessons[-1]
    assert LessonSet.parse(fitted.encode()) == fitted


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe{",
        b"[" * 100_000,
        b'{"lessons": [{"id": 7}]}',
        b'{"removed": {"all": ""}}',
        LessonSet((lesson(1),)).encode().replace(b"Rule", b"Two\\nlines"),
        LessonSet((lesson(1),)).encode().replace(b"Rule", b"long" * 100),
        LessonSet(tuple(map(lesson, range(MAX_LESSONS + 1)))).encode(),
    ],
    ids=range(8),
)
def test_a_damaged_file_is_refused(content):
    with pytest.raises(ValueError, match="lessons"):
        LessonSet.parse(content)


@pytest.mark.parametrize(
    ("later", "lapsed"),
    [
        (b"import decimal\nprice = Decimal(text)\n", False),
        (b"\xef\xbb\xbf    price  =  Decimal(text)\r\n", False),
        (b"import decimal\nprice = parse(text)\nreturn\n", True),
        (None, True),
    ],
)
def test_a_lesson_lapses_when_its_corrected_lines_have_gone(later, lapsed):
    before = Files({"a.py": b"import decimal\nprice = float(text)\n"})
    after = Files({"a.py": b"import decimal\nprice = Decimal(text)\nreturn\n"})
    cited = replace(lesson(1), line_hashes=corrected_lines(before, after, ["a.py"], 2))
    assert has_lapsed(cited, Files({"a.py": later})) is lapsed


def test_a_lesson_without_lines_lasts_while_any_of_its_files_does():
    both = lesson(1, ("a.py", "b.py"))
    assert not has_lapsed(both, Files({"b.py": b""}))
    assert has_lapsed(both, Files({"c.py": b""}))
