"""The notebook assistant, on the real tiny policy and a toy pretrained model, with the real sandbox."""

import json
from dataclasses import replace

import examples
import pandas as pd
import pytest
import torch
import toy
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from transformers import ByT5Tokenizer

from benchmarks.scolding import Subject, measure
from cosmo.errors import CosmoError
from cosmo.explore.assistant import Assistant, Night, magic, night, panel, questions
from cosmo.tasks.miniworld.generator import make_tasks

ORDERS = pd.DataFrame({"item": ["Pen", "Lamp", "Pen"], "price": [2, 8, 3], "qty": [4, 1, 6]})
REQUEST = "From orders, keep rows where price is above 2."
FUNCTION = "Return twice x.\n\n>>> double(2)\n4\n\n>>> double('a')"


@pytest.fixture(scope="module")
def shared():
    with Subject() as subject:
        yield subject


@pytest.fixture
def tiny(shared):
    shared.reset()
    shared._undos.clear()
    del shared.pupils[1:]
    return shared


@pytest.fixture
def mistake(tiny):
    return next(tiny.mistakes(make_tasks("tune", 30, 1), 1))


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    """GPT-2's kind, which no fast path knows. It writes noise, a byte at a time."""
    folder, tokenizer = tmp_path_factory.mktemp("model"), ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained(folder)
    toy.model("gpt2", alphabet=range(len(tokenizer) - 1)).save_pretrained(folder)
    with Assistant(folder, Night(learning_rate=1e-2, anchors=2), max_new_tokens=70) as assistant:
        yield assistant


@pytest.fixture
def opened_small(tiny, monkeypatch):
    """Each new assistant takes the running sandbox, and few anchors."""
    monkeypatch.setattr("cosmo.explore.assistant.pupil.TINY_NIGHT", replace(night.TINY_NIGHT, anchors=2))
    monkeypatch.setattr("cosmo.explore.assistant.core.Grader", lambda *_, **__: tiny.grader)


@pytest.fixture(autouse=True)
def toy_reader(pretrained, monkeypatch):
    monkeypatch.setattr("cosmo.explore.assistant.core.DEFAULT_MODEL", pretrained.pupils[0].policy.settings.model)


def weights(assistant):
    return [pupil.policy.checksum() for pupil in assistant.pupils]


def test_a_scolding_is_learned_in_a_dream_and_both_can_be_undone(tiny, mistake):
    start = weights(tiny)
    tiny.scold(mistake)
    assert weights(tiny) == start and night.ARM.dreams(tiny.pupil.memory.rated[0], night.Replay())
    row, _ = tiny.dream().to_dict("records")
    assert row["before"] == pytest.approx(mistake.probability, rel=1e-3) and row["now"] < 0.2 * row["before"]
    again = tiny.ask_again(mistake, repairs=0)
    assert again.program != mistake.program and "<del" in panel.tries(again)
    assert tiny.undo() == "The last dream is undone." and weights(tiny) == start and len(tiny.pupil.memory.waiting) == 1
    assert tiny.undo() == "The last scolding is undone." and tiny.changes().empty
    with pytest.raises(CosmoError, match="nothing to undo"):
        tiny.undo()


def test_a_correction_and_praise_become_likelier_and_the_latest_word_counts(tiny, mistake):
    tiny.scold(mistake, mistake.question.task.reference)
    scolded, corrected = tiny.dream().to_dict("records")
    assert corrected["now"] > corrected["before"] and scolded["now"] < scolded["before"]
    tiny.praise(mistake)  # whatever the tests said
    [praised] = tiny.dream().to_dict("records")
    assert praised["now"] > praised["before"] and list(tiny.changes()["rating"]) == ["praised"]


def test_a_bare_scolding_is_followed_by_a_second_thought_with_another_result(tiny):
    answers = [tiny.ask(REQUEST, {"orders": ORDERS})]
    for _ in range(2):
        tiny.scold()
        thought = tiny.dream().set_index("rating")["program"]["second thought"]
        answers.append(tiny.ask_again())
        assert answers[-1].program == thought and not answers[-1].result.equals(answers[-2].result)
    assert len({answer.program for answer in answers}) == 3
    tiny.praise(answers[0])  # the person's word takes the place of the assistant's own
    tiny.scold(answers[2])
    assert sorted(tiny.changes()["rating"]) == ["praised", "scolded", "scolded"]


def test_after_a_dream_the_answer_is_the_correction_however_unlikely_it_was(tiny):
    answer = tiny.ask("From orders, keep rows where qty is above 3.", {"orders": ORDERS})
    tiny.scold(answer, correction := 'result = orders.filter(F.col("qty") >= 4)')
    assert tiny.dream()["before"][1] < 0.001 and tiny.ask_again().program == correction


@pytest.mark.parametrize(
    "typed",
    [
        "result = orders.filter(F.col('item') != 'Pen')",
        'result=orders.filter( F.col( "item" )!="Pen" )  # no pens',
        "from pyspark.sql import functions as F\r\nresult = (\r\n\torders\r\n\t.filter(F.col('item') != 'Pen',)\r\n)",
    ],
)
def test_a_correction_may_be_typed_in_any_style(tiny, typed):
    tiny.scold(tiny.ask(REQUEST, {"orders": ORDERS}), typed)
    assert tiny.changes()["program"][1] == 'result = orders.filter(F.col("item") != "Pen")'


@pytest.mark.parametrize(
    ("words", "tables", "library", "why"),
    [
        ("From orders, keep rows where price is above 25.", {"orders": ORDERS}, "pyspark", "cannot read '25'"),
        (REQUEST, {"df": ORDERS}, "pyspark", "knows no table named df"),
        (REQUEST, {"orders": ORDERS.assign(vat=1)}, "pyspark", "cannot read 'vat'"),
        (REQUEST, {"trips": ORDERS}, "pyspark", "reads only requests that begin"),
        (REQUEST, {"orders": ORDERS}, "pandas", "cannot write pandas"),
    ],
)
def test_what_the_tiny_policy_cannot_read_goes_to_a_model_that_is_told_the_tables(
    tiny, capsys, words, tables, library, why
):
    question = tiny.ask(words, tables, library=library, repairs=0).question
    assert why in capsys.readouterr().out and question.prompter.tokenizer is tiny.pupils[1].policy.tokenizer
    [name], prompt = tables, question.prompt()
    assert f"{name}(item: " in prompt and f"# {name} is loaded already" in prompt and prompt.endswith(f"# {words}\n")
    assert tiny.ask(REQUEST, {"orders": ORDERS}).question.prompter.tokenizer is tiny.policy.tokenizer


def test_both_models_of_an_assistant_dream_are_saved_and_can_be_undone(tiny, mistake, opened_small, tmp_path):
    answer = tiny.ask(FUNCTION, function="double(x)", repairs=0)
    tiny.pupils[1].night, start = Night(steps=1, anchors=2), weights(tiny)
    tiny.praise(answer)
    tiny.praise(mistake)
    assert len(tiny.dream()) == 2 and not set(weights(tiny)) & set(start)
    tiny.save(tmp_path)
    tomorrow = Assistant(tmp_path)
    assert weights(tomorrow) == weights(tiny) and tomorrow.changes().equals(tiny.changes())
    assert tiny.undo() and weights(tiny) == start
    del tiny.pupils[1]
    tiny.save(tmp_path)
    assert weights(Assistant(tmp_path)) == start[:1]


def test_an_interrupted_dream_changes_nothing(tiny, mistake, monkeypatch):
    start, drift, calls = weights(tiny), night._drift, iter(range(3))

    def interrupted(*args):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return drift(*args)

    monkeypatch.setattr(night, "_drift", interrupted)
    tiny.scold(mistake)
    with pytest.raises(KeyboardInterrupt):
        tiny.dream()
    assert weights(tiny) == start and len(tiny.pupil.memory.waiting) == 1


def test_a_repair_is_shown_the_failed_try_and_its_error(tiny):
    answer = tiny.ask(REQUEST, {"orders": ORDERS}, expected=ORDERS[["qty"]].rename(columns={"qty": "no"}), repairs=2)
    assert len({one.program for one in answer.tries}) == 3 and answer.tags["valence"] < -0.5
    for failed, repair in zip(answer.tries, answer.tries[1:], strict=False):
        assert tiny.policy.tokenizer.decode(repair.episode.prompt_ids).startswith(f"{failed.program}\nfailed: ")
    tiny.scold()
    assert list(tiny.changes()["as"]) == ["first try", "repair"]


def test_a_program_runs_in_the_sandbox_on_a_copy(pretrained, tmp_path):
    frame = ORDERS.groupby("item")[["price"]].sum()
    question = pretrained.ask("Anything.", {"sums": frame}, library="pandas", repairs=0).question
    ran = question.run("sums['price'] += 1\nresult = sums", pretrained.grader)
    assert (ran.columns, ran.rows) == (["item", "price"], [["Lamp", 9], ["Pen", 6]]) and list(frame["price"]) == [8, 5]
    ran = question.run(f"sums.to_csv({str(tmp_path / 'out.csv')!r})\nresult = sums", pretrained.grader)
    assert not ran.verdict.passed and not (tmp_path / "out.csv").exists()


def test_any_causal_model_is_asked_for_a_function_learns_and_is_saved(pretrained, tmp_path):
    answer = pretrained.ask(FUNCTION, function="double(x)", repairs=0)
    ran = answer.question.run("    return x + x", pretrained.grader)
    assert ran.verdict.passed and ran.rows == [["double(2)", "4", "4"], ["double('a')", "'aa'", ""]]
    for wrong, message in (("def double(x): return x * 3", "gave 6, not 4"), ("def double(y): return y", "whole")):
        with pytest.raises(CosmoError, match=message):
            pretrained.scold(answer, wrong)
    pretrained.scold(answer, "import operator\r\n\r\ndef double(x):\r\n\treturn operator.add(x, x)\r\n")
    scolded, corrected = pretrained.dream().to_dict("records")
    assert scolded["now"] < scolded["before"] and corrected["now"] > corrected["before"]
    pretrained.save(tmp_path)
    with Assistant(tmp_path) as tomorrow:
        assert weights(tomorrow) == weights(pretrained) and tomorrow.pupils[0].night == pretrained.pupils[0].night


def test_a_saved_assistant_carries_on_as_if_it_had_never_stopped(tiny, mistake, pretrained, tmp_path):
    tiny.scold(mistake, mistake.question.task.reference)
    tiny.save(tmp_path)
    tiny.dream()
    with Assistant(tmp_path) as tomorrow:
        tomorrow.dream()
        assert weights(tomorrow) == weights(tiny) and tomorrow.changes().equals(tiny.changes())
        tomorrow.save(tmp_path)
        with pytest.raises(CosmoError, match="another assistant's"):
            tomorrow.scold(mistake)
    with pytest.raises(CosmoError, match="another kind"):
        pretrained.save(tmp_path)
    with pytest.raises(CosmoError, match="holds other files"):
        tiny.save(tmp_path.parent)
    for text, message in ((json.dumps({"format": 2}), "later release"), ('{"format": 1, "ra', "damaged")):
        (tmp_path / "assistant.json").write_text(text)
        with pytest.raises(CosmoError, match=message):
            Assistant(tmp_path)


def test_a_released_assistant_opens_whole_and_carries_on(data):
    with Assistant(data / "released" / "05303a0" / "assistant") as assistant:
        before = assistant.changes()
        assert list(before["rating"]) == ["scolded", "correction"] and list(before["now"].round(3)) == [0.027, 0.137]
        [pupil] = assistant.pupils
        assert (pupil.memory.dreams, len(pupil.memory.anchors)) == (1, pupil.night.anchors)
        after = assistant.dream()
    assert after["now"][0] < before["now"][0] and after["now"][1] > before["now"][1]


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(CosmoError, match=tmp_path.name):
        Assistant(tmp_path)


def test_a_released_run_can_be_an_assistant(data):
    run = next(data.glob("released/study/runs/*/model")).parent
    state = torch.random.get_rng_state()
    with Assistant(run) as assistant:
        assert assistant.pupils[0].policy.settings.start == "undertrained"
        assert torch.equal(state, torch.random.get_rng_state())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.dream(), "nothing to dream of"),
        (lambda a: a.ask(" "), "must be some text"),
        (lambda a: a.ask(REQUEST), "Name the tables"),
        (lambda a: a.ask(REQUEST, ORDERS), "must give each DataFrame a name"),
        (lambda a: a.ask(REQUEST, {"orders": [1]}), "must be a pandas or PySpark DataFrame"),
        (lambda a: a.ask(REQUEST, {"my orders": ORDERS}), "must be a Python name"),
        (lambda a: a.ask(REQUEST, {"orders": pd.DataFrame({"a": [1, "b"]})}), "each of one type"),
        (lambda a: a.ask(REQUEST, {"orders": ORDERS}, repairs=-1), "repairs must be"),
        (
            lambda a: a.ask(REQUEST[:-1] + ", then keep distinct rows" * 100, {"orders": ORDERS}),
            "too long for this model",
        ),
        (lambda a: a.ask(FUNCTION, function="double"), "signature looks like"),
        (lambda a: a.scold("result = orders"), "goes in `correction`"),
        (lambda a: a.scold(a.ask(REQUEST, {"orders": ORDERS}), "result = orders.("), "does not parse"),
        (lambda a: a.scold(a.ask(REQUEST, {"orders": ORDERS}), "result = orders.cache()"), "no word for 'orders.cache"),
        (lambda a: a.scold(a.ask(REQUEST, {"orders": ORDERS}), "result = trips"), "correction fails"),
    ],
)
def test_bad_input_is_named_and_rates_nothing(tiny, call, message):
    with pytest.raises(CosmoError, match=message):
        call(tiny)
    assert not tiny.pupil.memory.rated


def test_a_table_over_the_limit_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(questions, "MAX_FILE_BYTES", 10)
    with pytest.raises(CosmoError, match="over the limit"):
        tiny.ask(REQUEST, {"orders": ORDERS})


def test_the_buttons_teach_and_text_stays_text(tiny, mistake):
    buttons = panel.Buttons(tiny, mistake)
    buttons.correction.value = "<img src=x>"
    buttons.buttons["Scold"].click()
    assert "does not parse" in buttons.status.value and buttons.correction.value and not tiny.pupil.memory.rated
    buttons.correction.value = mistake.question.task.reference
    for label in ("Scold", "Dream", "Ask again"):
        buttons.buttons[label].click()
    assert "The scolded program" in buttons.again.value and tiny.pupil.memory.dreams == 1
    shown = panel.tries(tiny.ask("From orders, <img src=x>", {"orders": ORDERS.assign(item="<img src=x>")}, repairs=0))
    assert "<img" not in shown and "&lt;img" in shown


def test_the_manuals_examples_run(opened_small, pretrained, tmp_path, monkeypatch):
    toy_model = f"{pretrained.pupils[0].policy.settings.model!r}, max_new_tokens=8"
    monkeypatch.chdir(tmp_path)
    shell = InteractiveShell.instance()
    cells = examples.blocks("docs/teaching.md", "python")
    for cell in cells:
        shell.run_cell(cell.replace('"HuggingFaceTB/SmolLM2-135M-Instruct"', toy_model)).raise_error()
    assert len(cells) > 3 and shell.user_ns["tomorrow"].pupils[0].memory.dreams == 1
    assert shell.user_ns[magic.VARIABLE].pupils[0].memory.dreams == 1
    for line, message in (("sulk", "invalid choice"), ("ask absent", "no variable named absent")):
        with pytest.raises(UsageError, match=message):
            shell.run_line_magic("cosmo", line)
    InteractiveShell.clear_instance()


def test_the_measurement_runs(opened_small, monkeypatch):
    sizes = {"mistakes": 1, "in_a_row": 1, "sequences": 1, "other_tasks": 4}
    monkeypatch.setattr("benchmarks.scolding.STEP_SIZES", [0.003, 0.03, 0.3])
    table = measure("tune", methods=("dream", "plain-step"), **sizes)
    assert len(table) == 4 and (table["median_fall"] >= 0.8).all()
