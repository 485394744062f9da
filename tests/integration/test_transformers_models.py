"""The adapter beside tiny real models: what passes must train, and what fails as a crash must crash."""

import json
import pickle

import pytest

import datacheck
from tests.support import need_module

need_module("transformers")

import torch  # noqa: E402
import transformers  # noqa: E402

V, L = 40, 12  # the size of each vocabulary, and of each table of positions
CRASHES = {"out_of_vocabulary", "too_long", "too_short", "wrong_type", "no_targets"}

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = SMALL | {
    "vocab_size": V,
    "max_position_embeddings": L,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
DECODER = TEXT | {"num_key_value_heads": 2}
VISION = SMALL | {"image_size": 8, "patch_size": 4}
SEQ2SEQ = {"vocab_size": V, "d_model": 16, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2} | {
    f"{part}_{key}": size
    for part in ("encoder", "decoder")
    for key, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
}
SEQ2SEQ["decoder_start_token_id"] = 2
BART = SEQ2SEQ | {"max_position_embeddings": L}
MLLAMA_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_global_layers": 1}
MLLAMA_VISION |= {"attention_heads": 2, "image_size": 8, "patch_size": 4, "vision_output_dim": 32}
CONVOLUTIONS = {"conv_dim": [8], "conv_stride": [2], "conv_kernel": [2], "num_conv_pos_embedding_groups": 2}

# For each: its configuration, how its labels are made, and the inputs that it needs beside tokens.
MODELS = {
    "LlamaForCausalLM": (DECODER, "ids", {}),
    "Qwen2ForCausalLM": (DECODER, "ids", {}),
    "GPT2LMHeadModel": (TEXT, "ids", {}),
    "OPTForCausalLM": (TEXT | {"ffn_dim": 16, "word_embed_proj_dim": 16}, "ids", {}),
    "GPTNeoForCausalLM": (TEXT | {"attention_types": [[["global"], 1]]}, "ids", {}),
    "BertForMaskedLM": (TEXT, "ids", {}),
    "RobertaForMaskedLM": (TEXT, "ids", {}),
    "BertForSequenceClassification": (TEXT | {"num_labels": 3}, "class", {}),
    "LayoutLMv3ForTokenClassification": (
        TEXT
        | {"hidden_size": 24, "coordinate_size": 4, "shape_size": 4, "visual_embed": False, "num_labels": V},
        "ids",
        {},
    ),
    "T5ForConditionalGeneration": (
        {"vocab_size": V, "d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "decoder_start_token_id": 0},
        "target",
        {},
    ),
    "BartForConditionalGeneration": (BART, "target", {}),
    "MarianMTModel": (
        BART | {"decoder_vocab_size": V + 4, "share_encoder_decoder_embeddings": False},
        "target",
        {},
    ),
    "WhisperForConditionalGeneration": (
        SEQ2SEQ | {"num_mel_bins": 4, "max_source_positions": 4, "max_target_positions": L},
        "speech",
        {"input_features": torch.ones(2, 4, 8)},
    ),
    "Wav2Vec2ForCTC": (
        SMALL | CONVOLUTIONS | {"vocab_size": V, "mask_time_prob": 0.0},
        "speech",
        {"input_values": torch.linspace(0, 1, 400).reshape(2, 200)},
    ),
    "CLIPModel": (
        {"text_config": TEXT | {"eos_token_id": 3}, "vision_config": VISION},
        None,
        {"pixel_values": torch.ones(2, 3, 8, 8), "return_loss": True},
    ),
    "ClapTextModelWithProjection": (TEXT, None, {}),
    "MllamaForConditionalGeneration": (
        {
            "text_config": DECODER | {"cross_attention_layers": []},
            "vision_config": MLLAMA_VISION | {"intermediate_layers_indices": [0]},
            "image_token_index": V,
        },
        "ids",
        {},
    ),
    "IdeficsForVisionText2Text": (
        TEXT | {"additional_vocab_size": 2, "vision_config": VISION | {"embed_dim": 16}},
        None,  # Its own loss fails on any labels once it has additional ids.
        {"image_encoder_embeddings": torch.ones(2, 1, 5, 16), "image_attention_mask": None},
    ),
}


def build(name):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    return kind(kind.config_class(**json.loads(json.dumps(MODELS[name][0]))))


def batches(name):
    """Sound ones, and those just inside and just outside each limit."""
    _, labels, more = MODELS[name]

    def tokens(length, last=7):
        return torch.tensor([[5] * (length - 1) + [last]] * 2)[:, :length]

    def batch(ids, own_labels=None, **others):
        made = dict(more) | others | ({} if labels == "speech" else {"input_ids": ids})
        if "image_attention_mask" in made:
            made["image_attention_mask"] = torch.ones(*ids.shape, 1, dtype=torch.bool)
        known = ids.long().where((ids.long() >= 0) & (ids.long() < V), -100)
        usual = {"ids": known, "class": torch.tensor([0, 2])}.get(labels, tokens(4))
        return made | ({"labels": usual if own_labels is None else own_labels} if labels else {})

    yield "sound", batch(tokens(4))
    if labels != "speech":
        yield from ((f"id {id}", batch(tokens(4, id))) for id in (-1, V - 1, V, V + 1, V + 2, V + 7, V + 8))
        yield from ((f"length {length}", batch(tokens(length))) for length in (0, *range(L - 2, L + 2)))
        yield from ((str(type), batch(tokens(4).to(type))) for type in (torch.uint16, torch.float32))
    if labels in ("ids", None):
        yield "broadcast positions", batch(tokens(4), position_ids=torch.arange(4)[None])
        yield "packed", batch(tokens(16), position_ids=torch.arange(8).repeat(2, 2))
        yield "late positions", batch(tokens(4), position_ids=torch.arange(L - 3, L + 1).repeat(2, 1))
    if labels == "class":
        yield "no class", batch(tokens(4), torch.tensor([0, 3]))
        yield "int32 labels", batch(tokens(4), torch.tensor([0, 2]).int())
    elif labels:
        for id in V - 1, V, V + 1, V + 2, V + 3, V + 4:
            yield f"label {id}", batch(tokens(4, id if labels == "ids" else 7), tokens(4, id))
        yield "int32 labels", batch(tokens(4), tokens(4).int())
    if labels in ("ids", "target"):
        yield "no labels", batch(tokens(4), torch.full((2, 4), -100))
    if labels in ("target", "speech"):
        yield from ((f"{length} labels", batch(tokens(4), tokens(length))) for length in (L, L + 1))


def trains(model, batch):
    try:
        output = model(**batch)
        loss = output.loss if "loss" in output else output[0].sum()
        loss.backward()
    except (IndexError, RuntimeError, ValueError, NotImplementedError):
        return False
    return bool(loss.isfinite())


@pytest.mark.parametrize("name", MODELS)
def test_the_verdict_is_the_models_own(name, tmp_path):
    model = build(name)
    model.save_pretrained(tmp_path)
    disagreements, verdicts = [], set()
    for case, batch in batches(name):
        does_train = trains(model, batch)
        for given in model, tmp_path:
            report = datacheck.check_batch(batch, model=given)
            faults = {each.rule for each in report.violations if each.severity == "error"}
            faults |= {each.code for each in report.findings if each.severity == "error"}
            verdicts.add(report.ok)
            if report.ok != does_train or not faults <= CRASHES:
                disagreements.append((case, faults, does_train))
    assert disagreements == [] and verdicts == {True, False}


def test_a_resized_table_and_a_wrapped_model(tmp_path):
    model, ids = build("LlamaForCausalLM"), torch.tensor([[5, V]])
    batch = {"input_ids": ids, "labels": ids}
    torch.distributed.init_process_group("fake", rank=0, world_size=1)  # It opens no socket.
    try:
        wrapped = torch.nn.parallel.DistributedDataParallel(model, init_sync=False)
        forms = model, wrapped, torch.nn.DataParallel(model)
        assert not any(datacheck.check_batch(batch, model=each).ok for each in forms)
        model.resize_token_embeddings(V + 1, mean_resizing=False)
        assert all(datacheck.check_batch(batch, model=each).ok for each in forms)
    finally:
        torch.distributed.destroy_process_group()


def test_a_checked_collator_travels_without_the_weights():
    model = build("LlamaForCausalLM")
    sent = pickle.dumps(datacheck.checked(transformers.default_data_collator, model=model))
    assert len(sent) < 2000 and pickle.loads(sent)([{"input_ids": [5, V - 1]}])["input_ids"].shape == (1, 2)
    with pytest.raises(datacheck.ValidationFailed, match="out_of_vocabulary"):
        pickle.loads(sent)([{"input_ids": [5, V]}])


@pytest.mark.parametrize("workers", [0, 1])
def test_a_checked_collator_survives_resuming(workers, tmp_path):
    def train(last_labels, steps, **options):
        model, ids = build("LlamaForCausalLM"), [0, 5, 6, 2]
        rows = [{"input_ids": ids, "labels": ids}] * 7 + [{"input_ids": ids, "labels": last_labels}]
        arguments = transformers.TrainingArguments(
            tmp_path,
            per_device_train_batch_size=1,
            train_sampling_strategy="sequential",
            max_steps=steps,
            save_steps=2,
            dataloader_num_workers=workers,
            use_cpu=True,
            report_to="none",
            disable_tqdm=True,
        )
        collator = datacheck.checked(transformers.default_data_collator, model=model)
        return transformers.Trainer(model, arguments, collator, rows).train(**options)

    shifted, resumed = [5, 6, 2, -100], {"resume_from_checkpoint": str(tmp_path / "checkpoint-2")}
    assert train(shifted, 2).global_step == 2
    with pytest.raises(datacheck.ValidationFailed, match="label_mismatch"):
        train(shifted, 8, **resumed)
    assert train([0, 5, 6, 2], 8, **resumed).global_step == 8
