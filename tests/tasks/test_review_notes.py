import random

import pytest

from orchestra.tasks.review_notes import read_notes


@pytest.mark.parametrize(
    "line",
    [
        "Reply 2: Used `Decimal`.",
        "- **Reply 2:** Used `Decimal`.",
        "* **reply #2**: Used `Decimal`.",
        "2. REPLY TO COMMENT 2 - Used `Decimal`.",
        "\ufeffReply 2 (calc.py): Used\r\n  `Decimal`.\r\n\r\nThat is all.",
        "### Reply 2\n\nUsed `Decimal`.\n## Tests\nThey pass.",
        "```\nReply 2. Used `Decimal`.\n```",
    ],
)
def test_a_reply_is_read_however_it_is_dressed(line):
    assert read_notes(line).replies == {2: "Used `Decimal`."}


def test_prose_and_empty_lessons_are_no_notes():
    notes = read_notes("Reply handling is fixed.\nLessons: few.\nLesson 1: None.\nLesson 2: n/a\nLesson 3:")
    assert (notes.replies, notes.lessons) == ({}, {})


def test_every_note_keeps_its_own_text():
    for seed in range(100):
        chance = random.Random(seed)
        wanted, lines = {"Reply": {}, "Lesson": {}}, []
        for number in chance.sample(range(1, 40), 8):
            kind, mark = chance.choice(list(wanted)), chance.choice(["", "**", "_", "`"])
            text = chance.choice(["`x` is new", "**Done**", "_y went", "- 1", "See reply 3: it"]) + f" {seed}"
            label = chance.choice([f"{mark}{kind} {number}:{mark}", f"{mark}{kind.lower()} {number}{mark}:"])
            lines.append(f"{chance.choice(['', '- ', '  * ', '1. ', '> '])}{label} {text}")
            wanted[kind][number] = text
        notes = read_notes(chance.choice(["\n", "\r\n", "\n\n"]).join(lines))
        assert (notes.replies, notes.lessons) == (wanted["Reply"], wanted["Lesson"])
