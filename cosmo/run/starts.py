"""The policy that a run starts from. Where a benchmark has a recipe for it, it is shipped or warmed up once."""

import shutil
from pathlib import Path

import torch
import transformers
from filelock import FileLock
from peft import PeftModel
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerBase

from cosmo.grading.grader import Grader
from cosmo.host.hub import model_folder, model_revision
from cosmo.model import activated
from cosmo.model.loading import add_adapter, load_adapter, load_model, load_tokenizer
from cosmo.run.policy import Policy
from cosmo.run.settings import Evaluation
from cosmo.run.warm_up import warm_up
from cosmo.run.weights import find_weights
from cosmo.store.damage import damage, tell, writing_to
from cosmo.store.files import cache_dir, digest, write_json
from cosmo.tasks.benchmark import Benchmark

#: Part of the name of every warm start. Raise it with any change to the code that alters their weights.
REVISION = 1
#: The warm starts of the course and the studies. So nobody waits, and every machine begins from the same weights.
READY_MADE = Path(__file__).parents[1] / "ready_made"
#: The shape of a policy that has no pretrained model behind it.
TINY = {"hidden_size": 96, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
_SHARED = ("benchmark", "start", "model", "max_level", "prompt_style")  # all of a run that its warm-up may depend on


def load_policy(settings: Evaluation, grader: Grader, trainable: bool = False) -> Policy:
    """A pretrained model that is `trainable` comes with an adapter."""
    if settings.weights:
        policy = load_trained(settings, settings.weights, trainable)
        if trainable:
            activated.make_plain(policy.model)
        return policy
    if settings.start in settings.kind.recipes:
        return load_trained(settings, warm_start(settings, grader), trainable)
    return _fresh(settings, trainable)


def load_trained(settings: Evaluation, weights: Path, trainable: bool = False) -> Policy:
    """The policy in a finished run's `model` folder: an adapter for `settings.model`, or with none the whole model."""
    weights = find_weights(weights)
    if not settings.model:
        return Policy(load_model(weights, settings.compute), load_tokenizer(weights), settings)
    base = model_folder(settings.model)
    tokenizer = load_tokenizer(base, weights)
    model = load_adapter(load_model(base, settings.compute), weights, len(tokenizer), trainable)
    return Policy(_naming_its_base(model, settings.model), tokenizer, settings)


def tokenizer_of(settings: Evaluation) -> PreTrainedTokenizerBase:
    if settings.model:
        return load_tokenizer(model_folder(settings.model), settings.weights)
    return Benchmark(settings).blank_tokenizer()


def warm_start(settings: Evaluation, grader: Grader) -> Path:
    """The folder of a warm start, made first if need be. Every arm shares it."""
    assert settings.start
    recipe, compute = settings.kind.recipes[settings.start], settings.compute
    seed = settings.seed if settings.own_start else 0
    model: object = TINY
    if settings.model:
        prompt = settings.kind.prompter(settings, tokenizer_of(settings)).render("request", "code")
        model = [model_revision(settings.model), vars(compute), prompt]
    steps = {name: value for name, value in vars(recipe).items() if value}  # so a new option keeps the old starts
    key = digest([REVISION, steps, model, settings.max_level, seed])
    name = f"{settings.start}-{key[:12]}"
    if (READY_MADE / name).is_dir() and not settings.own_start:
        return READY_MADE / name
    folder = cache_dir("starts") / name
    needed = ["*model.safetensors", "tokenizer_config.json"]
    needed += ["adapter_config.json"] if settings.model else ["config.json", "tokenizer.json"]
    with writing_to(folder), FileLock(f"{folder}.lock"):
        problem = damage(folder, needed) if folder.exists() else ""
        if problem:
            tell(problem, "The start is being warmed up again.")
            shutil.rmtree(folder)
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            shared = vars(compute) | {name: getattr(settings, name) for name in _SHARED}
            policy = _fresh(Evaluation(**shared, split="tune", task_count=recipe.check_tasks, seed=seed), True)
            history = warm_up(policy, recipe, grader)
            policy.save(draft)
            write_json(draft / "warm_up.json", history)
            draft.rename(folder)
    return folder


def _naming_its_base(model: PeftModel, name: str) -> PeftModel:
    """So that, once it is saved, stock `peft` finds the same base from any folder and after any update on the Hub."""
    config, folder = model.active_peft_config, Path(name).expanduser()
    if (folder / "config.json").is_file():
        config.base_model_name_or_path, config.revision = str(folder.resolve()), None
    else:
        config.base_model_name_or_path, config.revision = name, model_revision(name)
    return model


def _fresh(settings: Evaluation, trainable: bool) -> Policy:
    """The model as it was downloaded or, with none, a tiny one with random weights."""
    tokenizer = tokenizer_of(settings)
    if settings.model:
        model = load_model(model_folder(settings.model), settings.compute)
        if trainable:
            if settings.adapter == "activated":
                tell("Stock tools cannot use an activated adapter", "This one is plain LoRA: see docs/speed.md.")
            model = _naming_its_base(add_adapter(model, settings.compute, settings.seed), settings.model)
        return Policy(model, tokenizer, settings)
    transformers.logging.disable_progress_bar()
    ids = {"bos_token_id": None, "pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(settings.seed)
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=512, initializer_range=0.05, **TINY, **ids)
    return Policy(LlamaForCausalLM(config).to(settings.compute.device), tokenizer, settings)
