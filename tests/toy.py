"""A model small enough to train in a test, and tasks to go with it."""

import gc

import torch
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast, TrainerCallback

from cosmo import CosmoConfig, CosmoTrainer
from cosmo.model import sampler

gc.freeze()  # each `train()` collects garbage, and going over all that has been imported takes longer than its steps
LETTERS = "abcdef"
GRANITE = {
    "num_local_experts": 0,
    "layer_types": ["full_attention"] * 2,
    "position_embedding_type": "rope",
    "shared_intermediate_size": 40,
    "mamba_n_heads": 4,
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.8,
    "residual_multiplier": 0.6,
    "logits_scaling": 0.7,
}
OPTIONS = {
    "max_steps": 4,
    "num_generations": 4,
    "per_device_train_batch_size": 4,
    "gradient_accumulation_steps": 2,
    "max_completion_length": 6,
    "learning_rate": 3e-3,
    "use_cpu": True,
    "bf16": False,
    "activation_checkpointing": False,
    "pad_to_multiple_of": None,
    "logging_steps": 1,
    "save_strategy": "no",
    "disable_tqdm": True,
}


def tokenizer(alphabet=LETTERS):
    vocabulary = {word: index for index, word in enumerate(["<eos>", *alphabet])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<eos>"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.FixedLength(1), decoders.Fuse()
    ends = {"eos_token": "<eos>", "pad_token": "<eos>"}
    return PreTrainedTokenizerFast(tokenizer_object=core, padding_side="left", **ends)


def model(kind="llama", alphabet=LETTERS, **changes):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.1}
    if kind != "gpt2":
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
    if kind == "granitemoehybrid":
        changes = GRANITE | changes
    ids = {"vocab_size": len(alphabet) + 1, "eos_token_id": 0, "bos_token_id": None}
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes, **ids, **changes))


def saved_model(folder, kind="llama"):
    """TRL loads a reference model from the policy's folder."""
    model(kind).save_pretrained(folder / "policy")
    return AutoModelForCausalLM.from_pretrained(folder / "policy")


def sequence_logps(model, prompt, completion, grad=False):
    """With no padding and no dropout."""
    training = model.training
    with torch.set_grad_enabled(grad):
        logits = model.eval()(torch.tensor([prompt + completion])).logits[0, len(prompt) - 1 : -1]
    model.train(training)
    return logits.log_softmax(-1)[range(len(completion)), completion]


def lora():
    return {"peft_config": LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM")}


def prompts(*texts):
    return Dataset.from_dict({"prompt": list(texts or ("a", "bb", "cab", "dddd", "eb", "fedcb"))})


def has_a(completions, **_):
    return [float("a" in completion) for completion in completions]


def starts_with_a(completions, log_extra, **_):
    log_extra("reference", ["a"] * len(completions))  # for the oracle
    return [float(completion.startswith("a")) for completion in completions]


def share_starting_with_a(run):
    """Of fresh samples, since the logged reward counts branched rows too. Chance is 1 in 7."""
    samples = sampler.sample(run.model, tokenizer(), list(prompts()["prompt"]) * 20, 1)
    return sum(sample.ids == tokenizer().encode("a") for sample in samples) / len(samples)


def has_a_with_repairs(prompts, completions, log_extra, **_):
    log_extra(
        "repair_prompt", ["" if "a" in text else f"{text}f{p}" for p, text in zip(prompts, completions, strict=True)]
    )
    return has_a(completions)


def trainer(
    folder, policy=None, reward=has_a, dataset=None, kind=CosmoTrainer, config=CosmoConfig, extra=None, **options
):
    args = config(output_dir=str(folder), **(OPTIONS | options))
    extra = {"processing_class": tokenizer(), **(extra or {})}
    return kind(policy or model(), reward, args, dataset or prompts(), **extra)


def trained(folder, **options):
    result = trainer(folder, **options)
    result.train()
    return result


class Kill(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == 6:
            raise KeyboardInterrupt


class Recorder(TrainerCallback):
    """Trains, and keeps every new episode and every replayed row."""

    def __init__(self, trainer):
        self.trainer, self.episodes, self.nights = trainer, [], []
        trainer.add_callback(self)
        trainer.train()

    def on_step_end(self, *args, **kwargs):
        self.episodes += self.trainer.new_episodes
        self.nights += self.trainer.replayed


def weights(of):
    return torch.cat([weight.detach().flatten() for weight in of.model.parameters()])


def logged(of, name):
    return [line[name] for line in of.state.log_history if name in line]
