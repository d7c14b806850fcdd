"""Checking a table of programs in one go. A failure shows just the rows that differ."""


def verdict(grader, task, text):
    return grader.grade([task], [text])[0].verdict


def assert_outcomes(grader, rows):
    """Each row is a task, a model's output, and its right outcome."""
    tasks, texts, wanted = zip(*rows, strict=True)
    found = [graded.verdict for graded in grader.grade(tasks, texts)]
    rows = zip(tasks, texts, wanted, found, strict=True)
    wrong = [
        (getattr(t, "test", t.task_id)[:300], text[:300], right, v) for t, text, right, v in rows if v.outcome != right
    ]
    assert not wrong, "\n".join(map(str, wrong))
