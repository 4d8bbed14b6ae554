"""A naive model of how the API binds and checks thinking: the oracle for the engine's tests.

It keeps a whole prefix for every signature and walks every request from its start. It takes
requests to be well formed, and knows one organization.
"""

import base64
import random
import string
from copy import deepcopy
from typing import NamedTuple

from tests.synthetic.blocks import THINKING, blocks_of
from tests.synthetic.cache import PromptCache, tokens
from tests.synthetic.prefix import prefix_of, summary_position

BINDING_BETA = "thinking-binding-controls-2026-08-01"
PREFIX, MODEL = "prefix_binding_mismatch", "model_binding_mismatch"

FABLE_5_2, FABLE_5_1 = "claude-fable-5-2", "claude-fable-5-1"
OPUS_5_5, SONNET_5_5, HAIKU_5_5 = "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5"
FABLE_5, OPUS_5, OPUS_4_8 = "claude-fable-5", "claude-opus-5", "claude-opus-4-8"
OPUS_5_6, SONNET_5_6 = "claude-opus-5-6", "claude-sonnet-5-6"

# Who reads each model's blocks, besides itself.
READERS = {
    FABLE_5_2: (),
    FABLE_5_1: (FABLE_5_2,),
    OPUS_5_5: (FABLE_5_2, FABLE_5_1),
    SONNET_5_5: (FABLE_5_2, OPUS_5_5),
    HAIKU_5_5: (FABLE_5_2, OPUS_5_5, SONNET_5_5),
    FABLE_5: (FABLE_5_2, FABLE_5_1),
    OPUS_5: (FABLE_5_2, FABLE_5_1, OPUS_5_5, FABLE_5),
    OPUS_4_8: (FABLE_5_2, FABLE_5_1, OPUS_5_5, SONNET_5_5, HAIKU_5_5, FABLE_5, OPUS_5),
}
ANY_ACCOUNT = (FABLE_5_2, OPUS_5_6, SONNET_5_6)
CHECKING = (*ANY_ACCOUNT, FABLE_5_1, OPUS_5_5, SONNET_5_5, HAIKU_5_5)

INVALID = "Invalid `signature` in `thinking` block"
BOUND = (
    f"{INVALID}. The block is bound to a different conversation. Remove the block, or set "
    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)
NEEDS_BETA = f"That setting requires the `{BINDING_BETA}` value in the `anthropic-beta` header."


class Binding(NamedTuple):
    model: str
    prefix: dict
    follows: str | None


class Failure(NamedTuple):
    path: str
    reason: str
    detail: str = ""


class Answer(NamedTuple):
    status: int
    body: dict
    outcome: str
    failing: list[Failure]


class Api:
    def __init__(self, account="new", seed=0):
        self.account = account
        self.random = random.Random(seed)
        self._cache = PromptCache()
        self._bindings = {}
        # The prefix that each signed compaction block stands for.
        self._summarised = {}
        self._threads = {}

    def answer(self, body, content, *, betas=(), endpoint="messages", now=0, served_by=None):
        """Check `body` and, if it passes, reply with `content`, signed."""
        if (body.get("thinking") or {}).get("block_binding") and BINDING_BETA not in betas:
            return _refusal("thinking.adaptive.block_binding: Extra inputs are not permitted", [])
        body = self._whole_conversation(body)
        model = served_by or body["model"]
        failing, last = self._check(body, model)
        outcome = self._outcome(body, model, failing, endpoint)
        if outcome == "rejected":
            return _refusal(_error_text(body["messages"], failing, betas), failing)
        dropped = {each.path for each in failing if outcome == "dropped" or each.reason == MODEL}
        if endpoint == "count_tokens":
            return Answer(200, {"input_tokens": tokens(body)}, outcome, failing)
        usage = self._cache.usage(body, model, dropped, now)
        message = self._reply(body, model, content, last, usage)
        if BINDING_BETA in betas:
            message["input_transformations"] = [
                {
                    "type": "thinking_dropped" if path in dropped else "thinking_mismatch_allowed",
                    "path": path,
                    "reason": reason,
                }
                for path, reason, _ in failing
            ]
        return Answer(200, message, outcome, failing)

    def new_id(self, kind):
        letters = self.random.choices(string.ascii_letters + string.digits, k=22)
        return f"{kind}_01{''.join(letters)}"

    def _whole_conversation(self, body):
        earlier = self._threads.get((body.get("thread") or {}).get("previous_message_id"))
        if earlier is None:
            return body
        return {**earlier, **body, "messages": earlier["messages"] + body["messages"]}

    def _check(self, body, model):
        """The failing blocks, and the signature that a new block would follow."""
        failing, last = [], None
        for index, position, signature in _thinking_sent(body["messages"]):
            path = f"messages.{index}.content.{position}"
            binding = self._bindings.get(signature)
            if binding is None:
                failing.append(Failure(path, "invalid_signature"))
                signature = None
            elif model != binding.model and model not in READERS.get(binding.model, ()):
                failing.append(Failure(path, MODEL))
            elif model in CHECKING and binding.model in CHECKING:
                detail = self._mismatch(binding, prefix_of(body, index, position), last)
                if detail is not None:
                    failing.append(Failure(path, PREFIX, detail))
                    continue
            last = signature
        return failing, last

    def _mismatch(self, binding, prefix, last):
        """None for a block that verifies, else what the error says about it."""
        if binding.prefix not in self._readings(prefix):
            system, tools = (binding.prefix[part] != prefix[part] for part in ("system", "tools"))
            if system and tools:
                return (
                    "The `system` prompt and the `tools` list both differ from when this block "
                    "was created."
                )
            part = "`system` prompt" if system else "`tools` list" if tools else ""
            return part and f"The {part} differs from the one this block was created with."
        if last is None or last == binding.follows:
            return None
        return (
            "The `thinking` block that preceded this one when it was created is missing from this "
            "request."
            if binding.follows
            else ""
        )

    def _readings(self, prefix):
        """The prefix as sent, then with each signed summary put back to what it stands for."""
        yield prefix
        for summary, before in self._summarised.items():
            same_setup = all(before[part] == prefix[part] for part in ("system", "tools"))
            if prefix["messages"][0] == summary and same_setup:
                messages = before["messages"][:-1] + prefix["messages"][1:]
                yield from self._readings({**prefix, "messages": messages})

    def _outcome(self, body, model, failing, endpoint):
        reasons = {each.reason for each in failing}
        if "invalid_signature" in reasons:
            return "rejected"
        if PREFIX not in reasons:
            return "dropped" if reasons else "clean"
        setting = (body.get("thinking") or {}).get("block_binding") or {}
        if behavior := setting.get("prefix_mismatch_behavior"):
            return "dropped" if behavior == "drop_block" else "rejected"
        if self.account == "old" and model not in ANY_ACCOUNT:
            return "allowed"
        return "dropped" if endpoint == "batch" else "rejected"

    def _reply(self, body, model, content, last, usage):
        content = deepcopy(list(content))
        after = {**body, "messages": [*body["messages"], {"role": "assistant", "content": content}]}
        index = len(body["messages"])
        for position, block in enumerate(content):
            if block["type"] in ("tool_use", "server_tool_use"):
                content[position] = {"type": block["type"], "id": self.new_id("toolu"), **block}
            elif block["type"] in THINKING:
                signature = self._signature()
                block["signature" if block["type"] == "thinking" else "data"] = signature
                self._bindings[signature] = Binding(model, prefix_of(after, index, position), last)
                last = signature
            elif block["type"] == "compaction":
                last = None
                if body.get("compaction"):
                    block["signature"] = self._signature()
                    (summary,) = prefix_of(after, index, position + 1)["messages"]
                    if model in CHECKING:
                        self._summarised[summary] = prefix_of(after, index, position)
        stop_reason = {"tool_use": "tool_use", "compaction": "compaction"}
        message = {
            "id": self.new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": stop_reason.get(content[-1]["type"], "end_turn"),
            "stop_sequence": None,
            "usage": {**usage, "output_tokens": tokens(content)},
        }
        if body.get("thread"):
            self._threads[message["id"]] = deepcopy(after)
        return message

    def _signature(self):
        return base64.b64encode(self.random.randbytes(72)).decode()


def _thinking_sent(messages):
    start = summary_position(messages)
    for index, message in enumerate(messages):
        for position, block in enumerate(blocks_of(message["content"])):
            if block["type"] in THINKING and (index, position) >= start:
                yield index, position, block.get("signature", block.get("data"))


def _error_text(messages, failing, betas):
    for each in failing:
        if each.reason == "invalid_signature":
            return f"{each.path}: {INVALID}"
    first = next(each for each in failing if each.reason == PREFIX)
    needs_beta = "" if BINDING_BETA in betas else NEEDS_BETA
    sentences = filter(None, (BOUND, needs_beta, first.detail))
    return f"{_folded(messages, first.path)}: {' '.join(sentences)}"


def _folded(messages, path):
    """The error counts a system message, or a repeated role, with the message before it."""
    index, position = map(int, path.split(".")[1::2])
    turns = []
    for message in messages[: index + 1]:
        if not turns or message["role"] not in ("system", turns[-1][0]):
            turns.append([message["role"], 0])
        turns[-1][1] += len(blocks_of(message["content"]))
    ahead = turns[-1][1] - len(blocks_of(messages[index]["content"]))
    return f"messages.{len(turns) - 1}.content.{ahead + position}"


def _refusal(text, failing):
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": text}}
    return Answer(400, body, "rejected", failing)
