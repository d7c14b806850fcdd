"""Prompts, the reward function, and runs of a model that stands in for a pretrained one."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from peft import AutoPeftModelForCausalLM
from test_saved import byte_tokenizer, save_base
from transformers import Qwen2Tokenizer, TrainerState

from benchmarks import repairs
from cosmo.errors import CosmoError, GraderFault, Unavailable
from cosmo.host.hub import model_folder
from cosmo.model import sampler
from cosmo.model.forks import RUNNERS_UP, Forks
from cosmo.model.loading import load_model, load_tokenizer
from cosmo.model.sampler import sample
from cosmo.outcomes import Failure
from cosmo.run.policy import Policy
from cosmo.run.record import Record
from cosmo.run.reward import PATIENCE, Reward
from cosmo.run.settings import Evaluation, Run
from cosmo.run.setup import training_prompts
from cosmo.run.train import train
from cosmo.store.records import read_records
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.code_task import read_tasks
from cosmo.tasks.miniworld.generator import make_tasks
from cosmo.tasks.miniworld.world import MiniWorld
from cosmo.tasks.policies import DEFAULT_MODEL, Recipe
from cosmo.tasks.prompts import Prompter
from cosmo.tools.cli import main

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
CHATML = TURNS + "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"


def chat_tokenizer(template, eos="<|im_end|>"):
    tokenizer = byte_tokenizer(template)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", "<end_of_turn>"], special_tokens=True)
    tokenizer.eos_token = eos
    return tokenizer


@pytest.fixture
def tokenizer():
    return chat_tokenizer(CHATML)


@pytest.fixture
def tasks(data):
    return read_tasks(data / "tasks.jsonl")


def test_a_base_model_gets_the_bare_code(tasks):
    prompter = Prompter(Evaluation(), toy.tokenizer())
    assert prompter.prompt(tasks[1]) == 'def first(items):\n    """Return the first item."""'
    assert prompter.cut("\n    return 1\n\ndef more():") == "\n    return 1\n"
    instruct = Prompter(Evaluation(prompt="instruct"), toy.tokenizer())
    assert instruct.prompt(tasks[2]) == "# Take a square root.\nimport math\n\ndef task_func(x):"
    with pytest.raises(CosmoError, match="no chat template"):
        Prompter(Evaluation(prompt_style="chat"), toy.tokenizer())


def test_a_chat_model_gets_its_template_and_an_open_fence(tasks, tokenizer):
    prompter = Prompter(Evaluation(), tokenizer)
    assert prompter.prompt(tasks[1]).endswith(
        '<|im_start|>assistant\n```python\ndef first(items):\n    """Return the first item."""'
    )
    assert prompter.cut("\n    return a()\ndef a(): ...\n```\nDone") == "\n    return a()\ndef a(): ..."


@pytest.mark.parametrize(
    ("stub", "error", "posed"),
    [
        ('def f():\n    """One."""\n', "a test failed", 'def f():\n    """One."""'),
        ('def f():\n    """One."""\n', 'Oops: """', 'def f():\n    """One.\n\n    Avoid this bug: Oops: \n    """'),
        (
            "def f():\n\t'''One.\n\t'''\n",
            "test_docstring_examples failed on f(), which gave 2: AssertionError: f() should print 1, not 2",
            "def f():\n\t'''One.\n\n\tAvoid this bug: f() should print 1, not 2\n\t'''",
        ),
        ("def f():\n", "NameError: z", "# Avoid this bug: NameError: z\ndef f():"),
    ],
)
def test_a_repair_prompt_has_what_the_error_says_and_no_program_to_copy(tasks, stub, error, posed):
    failure = Failure("", f"{stub}    return 2", "wrong_answer", error)
    assert Prompter(Evaluation(), toy.tokenizer()).prompt(replace(tasks[1], stub=stub), failure) == posed


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_forks_give_the_greedy_program_and_then_new_ones_beside_rows_that_are_sampled(kind):
    def write(temperature, forks=()):
        return [one.ids for one in sample(model, toy.tokenizer(), ["ab", "cab"], 2, temperature, forks=forks)]

    model, forks = toy.model(kind), Forks()
    written, beside = zip(*(write(1.0, [forks, None]) for _ in range(6)), strict=True)
    assert written[0] == write(0.0)[0] and len(set(map(tuple, written))) == 6 and beside == (write(1.0)[1],) * 6
    second, prompt = written[1], toy.tokenizer().encode("ab")
    fork = 1 if second[0] != written[0][0] else 2
    rivals = [[*written[0][:at], token] for at in range(2) for token in range(7) if token != written[0][at]]
    assert second[:fork] == max(rivals, key=lambda ids: toy.sequence_logps(model, prompt, ids).sum())


def test_forks_that_run_out_begin_again():
    model, forks = toy.model(), [Forks()]
    written = [sample(model, toy.tokenizer(), ["ab"], 1, forks=forks)[0].ids for _ in range(RUNNERS_UP + 2)]
    assert written[-1] == written[0] not in written[1:-1]


def test_no_prompt_depends_on_the_clock(tasks, tmp_path):
    tokenizer = chat_tokenizer("{{ strftime_now('%d %b %Y %H:%M') }}" + CHATML)
    assert Prompter(Evaluation(), tokenizer).prompt(tasks[1]).startswith("26 Jul 2024 00:00<|im_start|>")
    policy, dataset = toy.model(alphabet=range(len(tokenizer))), toy.prompts(*[[{"role": "user", "content": "a"}]] * 2)
    run = toy.trained(tmp_path, policy=policy, dataset=dataset, extra={"processing_class": tokenizer}, max_steps=1)
    assert tokenizer.decode(run.new_episodes[0].prompt_ids).startswith("26 Jul 2024 00:00")


@pytest.mark.parametrize(
    ("template", "declared", "is_chat"),
    [
        (CHATML, 1, False),  # as Qwen's base models
        (CHATML, [1, 259], True),  # only the model's own files name the end of a turn
        (CHATML.replace("<|im_end|>", "<end_of_turn>"), 1, True),
        (CHATML.replace("<|im_end|>", "{{ eos_token }}"), 1, True),
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}", 1, True),
    ],
)
def test_a_base_model_that_ships_a_template_is_no_chat_model(tmp_path, template, declared, is_chat):
    chat_tokenizer(template, eos="<eos>").save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": declared}))
    assert Prompter(Evaluation(), load_tokenizer(tmp_path)).chat == is_chat
    assert Prompter(Evaluation(prompt_style="chat"), load_tokenizer(tmp_path)).chat


@pytest.mark.parametrize(
    ("opens", "finished", "expected"),
    [
        ("<think>\n", "", "<think>\n\n</think>\n\n"),
        ("<seed:think>", "", "<seed:think>\n</seed:think>\n\n"),
        ("<think>", "<think></think>", "<think></think>"),
        ("", "<channel>final:", "<channel>final:"),
        ("{{ '<think>' if enable_thinking is not false else 'Here:' }}", "", "Here:"),
    ],
)
def test_code_is_never_begun_inside_a_thought(tasks, opens, finished, expected):
    template = CHATML.replace("{{ m.content", f"{{{{ '{finished}' if m.role == 'assistant' }}}}{{{{ m.content")
    tokenizer = chat_tokenizer(template.replace("{% endif %}", f"{opens}{{% endif %}}"))
    assert f"<|im_start|>assistant\n{expected}```python\n" in Prompter(Evaluation(), tokenizer).prompt(tasks[1])


@pytest.mark.parametrize("like_qwen", [False, True])
@pytest.mark.parametrize("finish", [0, 1])
def test_a_prompt_never_ends_inside_a_token(like_qwen, finish):
    settings = Evaluation(finish=finish)
    benchmark = Benchmark(settings)
    if like_qwen:  # its way of splitting text, with a vocabulary learnt here
        problems = [benchmark.get(f"HumanEval/{number}") for number in range(164)]
        tokenizer = Qwen2Tokenizer().train_new_from_iterator([p.stub + p.reference for p in problems], 1500)
        assert len(tokenizer.tokenize("):\n")) == 1
    else:
        try:
            tokenizer = load_tokenizer(model_folder(DEFAULT_MODEL))
        except Unavailable as error:
            pytest.skip(str(error))
        assert Prompter(settings, tokenizer).chat
    prompter = benchmark.prompter(settings, tokenizer)
    for task in [task for problem in benchmark.listed[:40] for task in benchmark.posed(problem, settings)]:
        ids = tokenizer(prompter.prompt(task))["input_ids"]
        whole = prompter.prompt(task) + tokenizer.decode(prompter.answers([task.reference])[0])
        assert tokenizer(whole)["input_ids"][: len(ids)] == ids, task.task_id


@pytest.mark.parametrize("more", ["def gcd(a, b):", "@cache\ndef gcd(", "class Box:", "async def go():", "try:"])
def test_a_folders_answer_ends_with_its_function(tmp_path, tokenizer, more):
    (tmp_path / "sums.py").write_text('def twice(x):\n    """\n    >>> twice(2)\n    4\n    """\n    return 2 * x\n')
    settings = Evaluation(tasks=tmp_path, prompt_style="chat")
    body = "    def add(y):\n        return x + y\n    return add(x)\n\n"
    assert settings.kind.prompter(settings, tokenizer).cut(f"{body}\n{more}\n") == body


def test_repair_prompts_count_against_the_models_context(tasks, tokenizer):
    policy = Policy(toy.model(max_position_embeddings=300), tokenizer, Evaluation(max_new_tokens=80))
    policy.check_fits(tasks)
    with pytest.raises(CosmoError, match=r"repair prompt of own/\w+ .* limit of 300"):
        policy.check_fits(tasks, repairs=True)


def test_the_repair_loop_is_measured_beside_blind_tries(tmp_path):
    save_base(tmp_path)
    said = repairs.loop(str(tmp_path), task_count=2, tries=2, max_new_tokens=2)
    assert said.startswith("Of 2 failures") and all(said.count(name) == 2 for name in repairs.METHODS)


def test_the_reward_is_checked_before_training(tasks, tokenizer, grader):
    Reward(tasks, grader, Prompter(Evaluation(), tokenizer)).check()
    with pytest.raises(GraderFault, match="a correct program got"):  # this tokenizer loses nearly every character
        Reward(tasks, grader, Prompter(Evaluation(), toy.tokenizer())).check()


def test_the_reward_warns_of_no_code_and_of_no_variance(tasks, tokenizer, grader, capsys):
    reward = Reward(tasks, grader, Prompter(Evaluation(), tokenizer))

    state = TrainerState()

    def step(*texts):
        state.global_step += 1
        return reward(["own/double"] * 2, tokenizer(list(texts))["input_ids"], lambda *_: None, state)

    assert step("\n    return 2 * x\n```", "\n    return x") == [1.0, 0.0]
    assert "Warning" not in capsys.readouterr().err
    for _ in range(PATIENCE):
        assert step("", "") == [0.0, 0.0]
    warnings = capsys.readouterr().err
    assert warnings.count("hold no code") == warnings.count("has had equal rewards") == 1


def test_train_then_evaluate_on_a_users_own_tasks(data, tmp_path, capsys):
    save_base(tmp_path / "base")
    common = ["--tasks", str(data / "tasks.jsonl"), "--max-new-tokens", "4"]
    sizes = ["--steps", "2", "--prompts-per-step", "2", "--night-steps", "1", "--repairs", "1"]
    main(["train", *common, *sizes, "--model", str(tmp_path / "base"), "--out", str(tmp_path)])
    assert "2 new tasks" in capsys.readouterr().out
    (run,) = (tmp_path / "runs").iterdir()
    trained_on, scored_on = (
        {r.task_id for r in read_records(run / f"{name}.jsonl.gz")} for name in ("episodes", "samples")
    )
    assert Record.read(run).about.experiment == "own"
    assert len(trained_on) == len(scored_on) == 2 and not trained_on & scored_on

    main(["evaluate", *common, "--weights", str(run / "model"), "--k", "2", "--out", str(tmp_path / "samples.jsonl")])
    printed = capsys.readouterr().out
    assert "pass@2" in printed and "of 4 tasks" in printed
    main(["grade", str(tmp_path / "samples.jsonl"), *common[:2], "--out", str(tmp_path / "again.jsonl")])
    assert (tmp_path / "again.jsonl").read_text() == (tmp_path / "samples.jsonl").read_text()


def test_the_pretrained_start_of_miniworld(grader, tmp_path, monkeypatch):
    save_base(tmp_path / "base")
    monkeypatch.setitem(MiniWorld.recipes, "pretrained", Recipe(1e-3, 2, 2, 2, 2, 0.7))
    sizes = {"task_count": 2, "steps": 1, "prompts_per_step": 1, "max_new_tokens": 4, "repairs": 1}
    run = Run(benchmark="miniworld", model=str(tmp_path / "base"), trained_layers=2, **sizes)
    folder = train(run, tmp_path, grader)
    assert Record.read(folder).settings.start == "pretrained"
    adapter = AutoPeftModelForCausalLM.from_pretrained(folder / "model")  # no reward here, so this is the warm-up's
    assert any(weight.any() for name, weight in adapter.named_parameters() if "lora_B" in name)


def test_samples_are_shared_only_while_the_weights_stand_still(grader, tasks, tokenizer, tmp_path, monkeypatch):
    def policy():
        return Policy(toy.model(alphabet=range(len(tokenizer) - 1)), tokenizer, Evaluation(max_new_tokens=4))

    def attempts(one):
        asked = [(tasks[:1], 0, 1.0), (tasks[:1], 1, 1.0), (tasks[:1], 0, 0.0), (tasks[1:2], 0, 1.0)]
        return [one.attempt(some, grader, seed, temperature) for some, seed, temperature in asked]

    alone, first, second, passes = policy(), policy(), policy(), []
    first.share_samples(tmp_path)
    second.share_samples(tmp_path)
    monkeypatch.setattr(sampler, "sample", lambda *args, **more: passes.append(args[0]) or sample(*args, **more))
    assert attempts(first) == attempts(second) == attempts(alone) and second.model not in passes
    for moved in (alone, second):
        moved.model.lm_head.weight.data *= -3
    assert attempts(second) == attempts(alone) != attempts(first) and second.model in passes


def test_a_loaded_model_asks_the_hub_for_no_kernels(tmp_path):
    toy.model().save_pretrained(tmp_path)
    assert not load_model(tmp_path).use_kernels


@given(st.integers(1, 9), st.integers(1, 40), st.sampled_from([0, 0.2, 1]), st.integers(0, 99))
def test_training_poses_every_task_once_before_any_twice(task_count, count, repair_share, seed):
    tasks = make_tasks("train", task_count)
    failures = [Failure(tasks[0].task_id, "result = 1", "wrong_answer", "wrong rows")]
    run = Run(benchmark="miniworld", repair_share=repair_share, seed=seed)
    policy = SimpleNamespace(prompter=run.kind.prompter(run, toy.tokenizer()))
    rows = training_prompts(policy, tasks, failures, count, run)
    plain = [row["task_id"] for row in rows if not row["is_repair"]]
    assert (len(rows), len(plain)) == (count, count - round(count * repair_share))
    rounds = [plain[start : start + task_count] for start in range(0, len(plain), task_count)]
    assert all(len(set(dealt)) == len(dealt) for dealt in rounds)
