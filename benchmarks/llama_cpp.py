"""llama.cpp as a peer: the model in its format, and its server on a port of this machine."""

import json
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import torch

from cosmo.errors import Unavailable

START_SECONDS = 120
_FUSED = "shared_mlp.input_linear"
_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{name}_proj": f"attn_{name}" for name in "qkv"},
    "shared_mlp.output_linear": "ffn_down",
}


def check_installed() -> None:
    if not shutil.which("llama-server"):
        raise Unavailable(
            "llama.cpp's llama-server is not on the PATH. Compile it as docs/speed.md says, or install it with "
            "`micromamba create -p ~/llama -c conda-forge llama.cpp`, and add its bin folder to the end of the PATH."
        )
    if not find_spec("gguf"):
        raise Unavailable("The package gguf, which writes llama.cpp's format, is missing: pip install '.[bench]'")


def write_gguf(model: Any, tokenizer: Any, path: Path, kind: str) -> None:
    """For a Granite with attention in every layer, whose head is its embedding. `kind` is F16, BF16 or Q8_0."""
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "granite")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.shared_intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_embedding_scale(config.embedding_multiplier)
    writer.add_attention_scale(config.attention_multiplier)
    writer.add_residual_scale(config.residual_multiplier)
    writer.add_logit_scale(config.logits_scaling)

    tokens, special = tokenizer.convert_ids_to_tokens(range(config.vocab_size)), tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if n in special else "NORMAL"] for n in range(len(tokens))])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)

    stored = gguf.GGMLQuantizationType[kind]
    for name, weight in _tensors(model):
        values = weight.float().numpy()
        if weight.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(model: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """As llama.cpp names and arranges them."""
    head_size = model.config.hidden_size // model.config.num_attention_heads
    for name, weight in model.named_parameters():
        weight = weight.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp turns neighbours, not a head's two halves
            weight = weight.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)
        for ours, theirs in _NAMES.items():
            name = name.replace(ours, theirs)
        if _FUSED in name:
            gate, up = weight.chunk(2)
            yield name.replace(_FUSED, "ffn_gate"), gate
            yield name.replace(_FUSED, "ffn_up"), up
        else:
            yield name, weight


class Server:
    def __init__(self, port: int) -> None:
        self.port = port

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{self.port}/{path}", data, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=1800) as reply:
            return json.load(reply)

    def complete(
        self, prompts: list[list[int]], samples: int, new_tokens: int, temperature: float, stops: Sequence[str]
    ) -> list[str]:
        """In one request. The server computes each prompt once for all its samples, and batches the rows."""
        body = {"prompt": prompts, "n_cmpl": samples, "n_predict": new_tokens, "stop": list(stops)}
        replies = self.ask("completion", body | {"temperature": temperature, "samplers": ["temperature"]})
        return [reply["content"] for reply in replies]


@contextmanager
def serve(model: Path, rows: int, tokens_each: int, flags: Sequence[str]) -> Iterator[Server]:
    """It writes up to `rows` sequences at once, and starts more as those end."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Server(probe.getsockname()[1])
    command = ["llama-server", "--model", model, "--host", "127.0.0.1", "--port", server.port, "--offline"]
    command += ["--threads", torch.get_num_threads(), "--parallel", rows, "--ctx-size", rows * tokens_each]
    command += ["--cache-ram", 0, *flags]  # saving idle slots' prompts would only cost it time here
    log = model.with_suffix(".log")
    with log.open("w") as file, subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process:
        try:
            _wait_for(server, process, log)
            yield server
        finally:
            process.kill()


def features(model: Path) -> str | None:
    """The vector instructions that the latest server of this model was built with, or None if it did not say."""
    said = model.with_suffix(".log").read_text().partition("CPU :")[2].partition("\n")[0]
    return " ".join(re.findall(r"((?:AVX|AMX|NEON|SVE)\w*) = 1", said)) if said else None


def _wait_for(server: Server, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            server.ask("health")
            return
        except OSError:
            time.sleep(0.1)
    raise Unavailable(f"llama-server did not start: {log.read_text()[-300:].strip()} Try a recent build of llama.cpp.")
