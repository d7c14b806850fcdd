"""The options of TRL's `GRPOConfig` as settings of a run. Each one acts, or is refused, or is warned of."""

import difflib
import json
import re
import warnings
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le
from pydantic import TypeAdapter, ValidationError
from tyro.constructors import PrimitiveConstructorSpec

from cosmo.errors import BadSettings, require
from cosmo.host.ranges import Count, Positive, Share, Weight, explain

#: Options that a run sets from a setting of its own, with that setting.
_OWN_NAME = {
    "max_steps|num_train_epochs": "steps",
    "num_generations": "group_size",
    "per_device_train_batch_size|auto_find_batch_size": "micro_batch",
    "gradient_accumulation_steps": "prompts_per_step",
    "generation_batch_size": "steps_per_generation",
    "max_completion_length": "max_new_tokens",
    "learning_rate": "learning_rate",
    "lr_scheduler_type": "schedule",
    "(activation|gradient)_checkpointing": "activation_checkpointing",
    "(data_)?seed": "seed",
    "use_cpu": "device",
    "bf16|fp16": "dtype",
    "output_dir": "out",
    "save_steps": "save_every",
    "eval_steps|eval_strategy": "eval_every",
    "num_generations_eval": "samples",
    "reward_weights": "reward",
    "use_transformers_paged": "use_transformers_continuous_batching",
}
#: Options that would do nothing in a run, or break its record, with the reason.
_NO_SAY = {
    r"(\w+_)?eval(_\w+)?|do_\w+|\w+_best_model(_at_end)?|greater_is_better|prediction_loss_only|include_for_metrics": (
        "a run scores its model itself"
    ),
    r"save_\w+|\w+_checkpoint|ignore_data_skip|push_to_hub|hub_\w+": "a run saves and resumes itself",
    "logging_(steps|strategy|first_step)|disable_tqdm": "a run logs every step itself",
    "shuffle_dataset|remove_unused_columns|train_sampling_strategy|length_column_name|chat_template_kwargs": (
        "a run writes and orders its prompts itself"
    ),
    "model_init_kwargs|trust_remote_code|use_cache": "a run loads its model itself",
    r"label_\w+|max_tool_calling_iterations": "a run has no labels and no tools",
    r"deepspeed|fsdp(_config)?|ds3_\w+|parallelism_config": "a run does not shard its model",
}
#: Options that act only beside another, with that option and the value that it must have. `...` is any but its default.
_NEEDS: dict[str, tuple[str, object]] = {
    "epsilon(_high)?|delta|importance_sampling_level": ("num_iterations", ...),
    r"sapo_\w+": ("loss_type", "sapo"),
    r"vespo_\w+": ("loss_type", "vespo"),
    "use_bias_correction_kl|sync_ref_model": ("beta", ...),
    r"ref_model_\w+": ("sync_ref_model", True),
    r"entropy_(target|coef_\w+)": ("use_adaptive_entropy", True),
    r"vllm_\w+": ("use_vllm", True),
    "transformers_continuous_batching_config": ("use_transformers_continuous_batching", True),
    "liger_kernel_config": ("use_liger_kernel", True),
    "num_completions_to_print|log_unique_prompts": ("log_completions", True),
}
#: TRL checks these late or never. `reward_range` and `fast_paths` are `CosmoConfig`'s.
_TYPES: dict[str, Any] = {
    "temperature": Annotated[float, Gt(0), Le(100)],
    "repetition_penalty": Annotated[float, Gt(0), Le(100)],
    "top_p": Annotated[float, Gt(0), Le(1)],
    "top_k": Count,
    "min_p": Share | None,
    "top_entropy_quantile": Share,
    **dict.fromkeys(("beta", "epsilon", "weight_decay", "max_grad_norm", "warmup_steps"), Weight),
    **dict.fromkeys(("num_iterations", "steps_per_generation"), Positive),
    **dict.fromkeys(("adam_beta1", "adam_beta2"), Annotated[float, Ge(0), Le(0.999999)]),
    "loss_type": Literal["dapo", "grpo", "bnpo", "dr_grpo", "cispo", "sapo", "luspo", "vespo"],
    "scale_rewards": Literal["group", "batch", "none", True, False],
    "importance_sampling_level": Literal["token", "sequence"],
    "multi_objective_aggregation": Literal["sum_then_normalize", "normalize_then_sum"],
    "reward_range": list[float],
    "fast_paths": bool,
}


@cache
def option_types() -> dict[str, Any]:
    from trl import GRPOConfig  # it takes seconds, so a run with no options does not ask

    return {field.name: field.type for field in fields(GRPOConfig) if field.init} | _TYPES


def checked(options: dict[str, Any]) -> dict[str, Any]:
    """In one order, and as JSON holds them."""
    plain = {name: _checked(name, options[name]) for name in sorted(options)}
    for name in plain:
        other, value = _find(name, _NEEDS) or ("", None)
        if other and not _is_set(plain, other, value):  # no error, since a sweep may set it, or an arm such as ppo-clip
            needed = other if value is ... else f"{other}={value!r}"
            warnings.warn(f"GRPOConfig's {name} has no effect on a wake step unless you set {needed}.", stacklevel=1)
    return plain


def _is_set(options: dict[str, Any], name: str, value: object) -> bool:
    from trl import GRPOConfig

    default = getattr(GRPOConfig, name)
    return options.get(name, default) != default if value is ... else options.get(name) == value


def _checked(name: str, value: object) -> object:
    close = "".join(f"; did you mean {one!r}?" for one in difflib.get_close_matches(name, option_types(), n=1))
    require(name in option_types(), f"GRPOConfig has no option {name!r}{close}")
    own_name, reason = _find(name, _OWN_NAME), _find(name, _NO_SAY)
    require(not own_name, f"A run sets GRPOConfig's {name} from its own setting {own_name}: give that.")
    require(not reason, f"GRPOConfig's {name} cannot be set, since {reason}. With CosmoTrainer in a script it can.")
    try:
        text = json.dumps(value, allow_nan=False)
        TypeAdapter(option_types()[name]).validate_json(text, strict=True)
    except ValidationError as error:
        raise explain(name, error.errors()[0]) from None
    except (TypeError, ValueError):
        raise BadSettings(f"{name} must be a number, text, a list or a table, not {value!r:.60}") from None
    return json.loads(text)


def _find(name: str, table: dict[str, Any]) -> Any:
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, name)), None)


def _from_words(words: list[str]) -> dict[str, Any]:
    """A value is JSON, or Python's True, False or None, or else text."""
    options = {}
    for word in words:
        name, equals, text = word.partition("=")
        name = name.replace("-", "_")
        require(equals and name not in options, f"give each option once, as NAME=VALUE, not {word!r}")
        try:
            options[name] = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except ValueError:
            options[name] = text
    return options


#: On a command line, `--grpo beta=0.04 loss_type=dr_grpo`.
Options = Annotated[
    dict[str, Any],
    PrimitiveConstructorSpec(
        nargs="*",
        metavar="NAME=VALUE ...",
        instance_from_str=_from_words,
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=lambda options: [f"{name}={json.dumps(value)}" for name, value in options.items()],
    ),
]
