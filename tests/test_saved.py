"""Weights that the kit saves work in stock tools, and those that stock tools or earlier releases saved work here."""

import json
from dataclasses import replace
from pathlib import Path

import pins
import pytest
import torch
from examples import block
from huggingface_hub import ModelCard
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
from test_engine import adapted, stock_logps, three_layers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from cosmo.errors import CosmoError
from cosmo.host.hub import check_model, model_revision
from cosmo.model import sampler
from cosmo.run.record import Record
from cosmo.run.settings import Evaluation, Run
from cosmo.run.starts import load_policy
from cosmo.tools.cli import main

PROMPTS = ["def f(x):", "import math\n\ndef root(x):", "x"]
LOADERS = [AutoPeftModelForCausalLM, AutoModelForCausalLM]


def byte_tokenizer(template=None):
    words = ["<pad>", "<eos>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({word: number for number, word in enumerate(words)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", eos_token="<eos>", chat_template=template)


def save_base(folder="base", **changes):
    tokenizer = byte_tokenizer()
    tokenizer.save_pretrained(folder)
    model = three_layers(alphabet=range(len(tokenizer) - 1), **changes)
    model.save_pretrained(folder)
    return AutoModelForCausalLM.from_pretrained(Path(folder).resolve())


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    """As on a processor without bfloat16, whose rounding would hide a small difference from the stock tools."""
    monkeypatch.setattr("cosmo.model.placement.BFLOAT16_FLAGS", ())


@pytest.fixture
def small(data):
    return ["--tasks", str(data / "tasks.jsonl"), "--max-new-tokens", "3", "--steps", "1", "--repairs", "0"]


def greedy(policy):
    return sampler.sample(policy.model, policy.tokenizer, PROMPTS, 5, temperature=0)


def check_writes_alike(stock, tokenizer, ours):
    batch = tokenizer(PROMPTS, padding=True, padding_side="left", return_tensors="pt")
    options = {"max_new_tokens": 5, "output_logits": True, "return_dict_in_generate": True}
    written = stock.generate(**batch, do_sample=True, top_k=1, num_return_sequences=2, **options)
    logps = torch.stack(written.logits, dim=1).log_softmax(-1).amax(-1)
    for row, ids in enumerate(written.sequences[:, batch["input_ids"].shape[1] :].tolist()):
        mine = ours[row // 2]
        assert mine.ids == ids[: len(mine.ids)]
        assert mine.logps == pytest.approx(logps[row, : len(mine.ids)].tolist(), abs=1e-4)


def check_stock_loading(folder, ours):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for stock in (*(loader.from_pretrained(folder) for loader in LOADERS), merged(folder)):
        check_writes_alike(stock, tokenizer, ours)


def merged(folder):
    return AutoPeftModelForCausalLM.from_pretrained(folder).merge_and_unload()


def test_a_runs_adapter_behaves_as_trained_in_stock_tools(small, grader, monkeypatch):
    """By the command in docs/speed.md, with the flag that once made an adapter which they could not use."""
    save_base()
    command = block("docs/speed.md", "sh", "--trained-layers").replace("\\\n", " ").split()[1:]
    own = ["--model", "base", "--dtype", "float32", "--finish", "0", "--trained-layers", "2"]
    own += ["--arm", "oracle", "--learning-rate", "0.03"]
    main([*command, *small, *own, "--prompts-per-step", "1", "--micro-batch", "4", "--adapter", "activated"])
    (run,) = (path.resolve() for path in Path().glob("results/train/runs/*"))
    ours, untrained = (greedy(load_policy(Evaluation(model=str(given)), grader)) for given in (run, "base"))
    assert ours[0].logps != pytest.approx(untrained[0].logps, abs=0.01)
    card = ModelCard.load(run / "model" / "README.md")
    assert model_revision("base") in card.text and "`oracle`" in card.text and "More Information" not in card.text
    monkeypatch.chdir(run)  # where the name "base" means nothing
    check_stock_loading(run / "model", ours)
    exec(card.text.split("```")[1].removeprefix("python"), {"folder": run / "model", "prompt": "def f(x):"})


def test_the_tiny_policy_behaves_as_trained_in_stock_tools(grader):
    policy = load_policy(Evaluation(benchmark="miniworld", weights=pins.WEIGHTS), grader)
    policy.save(Path("tiny"))
    stock, tokenizer = AutoModelForCausalLM.from_pretrained("tiny"), AutoTokenizer.from_pretrained("tiny")
    check_writes_alike(stock, tokenizer, greedy(policy))
    assert "AutoModelForCausalLM" in ModelCard.load(Path("tiny", "README.md")).text


def test_an_adapter_names_the_commit_of_a_base_from_the_hub(grader, tmp_path, monkeypatch):
    commit, stored = "c0" * 20, tmp_path / "hub" / "models--org--toy"
    save_base(stored / "snapshots" / commit)
    (stored / "refs").mkdir()
    (stored / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(stored.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    load_policy(Evaluation(model="org/toy"), grader, trainable=True).save(Path("adapter"))
    config, card = LoraConfig.from_pretrained("adapter"), ModelCard.load(Path("adapter", "README.md"))
    assert (config.base_model_name_or_path, config.revision, card.data.base_model) == ("org/toy", commit, "org/toy")
    assert commit in card.text


@pytest.fixture
def activated():
    """In the folder "adapter", as earlier releases stored it."""
    model = adapted("activated", layers=2, base=save_base())
    model.save_pretrained("adapter")
    return model


def test_a_stored_activated_adapter_gives_its_old_results(activated, grader):
    policy = load_policy(Evaluation(model="adapter"), grader)
    for fast in (True, False):
        ours = sampler.sample(policy.model, policy.tokenizer, PROMPTS, 5, fast=fast)
        expected, _ = stock_logps(activated, policy.tokenizer(PROMPTS)["input_ids"], [one.ids for one in ours])
        assert [logp for one in ours for logp in one.logps] == pytest.approx(expected.tolist(), abs=1e-5)


def test_an_adapter_given_as_the_model_is_trained_on(activated, small, grader, capsys):
    run = Run(model="adapter")
    assert (Path(run.model).name, run.lora_rank, run.trained_layers) == ("base", 2, 2) and replace(run) == run
    policy = load_policy(run, grader, trainable=True)
    loaded, stored = ({n: w for n, w in m.named_parameters() if w.requires_grad} for m in (policy.model, activated))
    torch.testing.assert_close(loaded, stored, atol=0, rtol=0)
    assert "as plain LoRA" in capsys.readouterr().err
    policy.save(Path("plain"))
    check_stock_loading("plain", greedy(policy))

    Path("base").rename("moved")
    with pytest.raises(SystemExit, match=r"no folder .*base. If the model has moved"):
        main(["train", "--model", "adapter", *small])
    main(["train", "--weights", "adapter", "--model", "moved", *small, "--arm", "oracle", "--out", "first"])
    (first,) = Path().glob("first/runs/*")
    trained = load_policy(Run(weights=first), grader, trainable=True)
    assert trained.checksum() != Record.read(first).provenance.start_checksum
    main(["evaluate", "--model", str(first), *small[:4], "--temperature", "0"])
    assert "trained on 2 of the 4 tasks" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("lora", "rows", "tied"),
    [
        ({"modules_to_save": ["embed_tokens", "lm_head"]}, 260, False),
        ({"modules_to_save": ["embed_tokens", "lm_head", "norm"]}, 320, False),  # padded to a round number
        ({"modules_to_save": ["embed_tokens", "lm_head"]}, 260, True),
        ({"trainable_token_indices": [258, 259]}, 260, True),
        ({"target_modules": ["q_proj", "embed_tokens", "lm_head"]}, 320, False),
        ({}, 260, False),
    ],
)
def test_an_adapter_with_added_tokens_writes_as_it_did(grader, lora, rows, tied):
    base, tokenizer = save_base(tie_word_embeddings=tied), byte_tokenizer()
    tokenizer.add_tokens(["def f", "import"])
    base.resize_token_embeddings(rows, mean_resizing=False)
    model = get_peft_model(base, LoraConfig(r=2, task_type="CAUSAL_LM", **{"target_modules": ["q_proj"]} | lora)).eval()
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained("adapter")
    tokenizer.save_pretrained("adapter")
    check_writes_alike(model, tokenizer, greedy(load_policy(Evaluation(model="adapter"), grader)))
    load_policy(Run(model="adapter"), grader, trainable=True).save(Path("again"))
    check_writes_alike(model, tokenizer, greedy(load_policy(Evaluation(model="again"), grader)))


def test_bad_weights_never_blame_the_network(activated, grader):
    Path("empty").mkdir()
    for settings, message in [
        ({"weights": Path("absent")}, "is not a folder"),
        ({"weights": Path("empty")}, "holds no weights"),
        ({"weights": Path("base")}, "Give a pretrained model as --model"),
        ({"weights": Path("adapter"), "model": "adapter"}, "with no --model"),
    ]:
        with pytest.raises(CosmoError, match=message):
            Run(**settings)
    with pytest.raises(CosmoError, match="not a model's folder"):
        check_model("./empty")
    config = Path("adapter", "adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"r": 3}))
    with pytest.raises(CosmoError, match="does not fit the model"):
        load_policy(Run(model="adapter"), grader)
    Path("adapter", "adapter_model.safetensors").write_text("cut short")
    with pytest.raises(CosmoError, match="is damaged"):
        Run(model="adapter")
