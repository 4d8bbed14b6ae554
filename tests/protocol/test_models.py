import tomllib
from importlib.resources import files

import pytest

from inspector.base.errors import InputError
from inspector.protocol import betas
from inspector.protocol.models import Catalog, canonical_id

# Rows produce and columns read, in the order of the rows.
READABILITY = {
    "opus-5-6": "y---------",
    "sonnet-5-6": "yy--------",
    "fable-5-2": "y-y-------",
    "fable-5-1": "--yy------",
    "opus-5-5": "yyyyy-----",
    "sonnet-5-5": "yyy-yy----",
    "haiku-5-5": "yyy-yyy---",
    "fable-5": "--yy---y--",
    "opus-5": "yyyyy--yy-",
    "opus-4-8": "yyyyyyyyyy",
}
CATALOG = Catalog()
TABLES = tomllib.loads((files("inspector.protocol") / "models.toml").read_text("utf-8"))["models"]


def model(name):
    return CATALOG.find(f"claude-{name}")


@pytest.mark.parametrize("line", ["fable", "mythos"])
@pytest.mark.parametrize("producer", READABILITY)
def test_who_reads_whose_blocks(producer, line):
    made_by = model(producer.replace("fable", line))
    cells = [CATALOG.reads(model(reader), made_by) for reader in READABILITY]
    assert cells == [cell == "y" for cell in READABILITY[producer]]


@pytest.mark.parametrize(
    ("reader", "producer", "reads"),
    [
        ("opus-5-6", "opus-5-6", True),
        ("sonnet-5-6", "haiku-4-5", True),
        ("opus-5-6", "mythos-preview", None),
        ("opus-5-5", "opus-9", None),
        ("fable-5", "mythos-preview", True),
        ("opus-5-5", "mythos-preview", False),
        ("fable-5-1", "mythos-preview", None),
        ("opus-9", "opus-5-5", None),
    ],
)
def test_a_pair_that_is_not_published_is_not_guessed(reader, producer, reads):
    assert CATALOG.reads(model(reader), model(producer)) is reads


def test_which_models_check_enforce_and_bind_to_an_account():
    """Of the models named here, so that adding one to the table takes no change to a test."""
    known = {*READABILITY, "mythos-5-2", "mythos-5-1", "mythos-5", "mythos-preview"}

    def having(field):
        found = {each.name for each in CATALOG.listed() if getattr(each, field)}
        legacy = {each.name for each in CATALOG.listed() if each.family == "legacy"}
        return found & (known | legacy)

    always = {"opus-5-6", "sonnet-5-6", "fable-5-2", "mythos-5-2", "mythos-5-1"}
    assert having("always_enforces") == always
    assert having("checks_prefix") == always | {"fable-5-1", "opus-5-5", "sonnet-5-5", "haiku-5-5"}
    assert having("account_bound") == always - {"mythos-5-1"} | {"sonnet-5-5", "haiku-5-5"}
    assert having("always_thinks") == always | {"fable-5-1", "opus-5-5"}


@pytest.mark.parametrize(
    ("name", "thinking_type", "thinks"),
    [
        ("opus-5-6", "", True),
        ("opus-5-6", "disabled", True),
        ("haiku-5-5", "", True),
        ("haiku-5-5", "disabled", False),
        ("sonnet-4-5", "", False),
        ("sonnet-4-5", "enabled", True),
    ],
)
def test_when_a_model_thinks(name, thinking_type, thinks):
    assert model(name).thinks(thinking_type) is thinks


@pytest.mark.parametrize("model_id", TABLES)
def test_no_part_of_a_built_in_model_is_missing(model_id):
    table, found = TABLES[model_id], CATALOG.find(model_id)
    assert canonical_id(model_id) == model_id
    families = {each.family for each in CATALOG.listed()}
    for key in ("reads", "read_by", "not_read_by"):
        assert set(table.get(key, ())) <= families, f"{key} names no family"
    if found.family not in ("legacy", "mythos-preview"):
        # Unset, it is false, and no block made by this model could ever fail.
        assert table.keys() & {"like", "checks_prefix"}, "it needs `like`, or `checks_prefix`"
        assert CATALOG.reads(found, model("opus-4-8")) is not None, "its family needs `reads`"
        assert found.price, "it needs `price`"
        assert found.refused_thinking, "it needs `refused_thinking`"
        if table.get("family"):
            assert "price" in table, "a new family needs its own `price`"
    assert found.checks_prefix or not (found.always_enforces or found.account_bound)
    assert bool(found.long_price) == bool(found.long_prompt)


def test_one_table_adds_a_model_with_all_its_pairs():
    table = {"like": "claude-opus-5-6", "family": "opus-9", "reads": ["opus-5-6"]}
    catalog = Catalog({"claude-opus-9": table | {"read_by": ["fable-5-2"]}})
    new, opus, fable = map(catalog.find, ("claude-opus-9", "claude-opus-5-6", "claude-fable-5-2"))
    assert (catalog.reads(new, opus), catalog.reads(opus, new)) == (True, False)
    assert (catalog.reads(new, fable), catalog.reads(fable, new)) == (False, True)


@pytest.mark.parametrize(
    "spelling",
    [
        "claude-opus-4-5-20251101",
        "claude-opus-4-5-latest",
        "claude-opus-4-5@20251101",
        "claude-opus-4-5@default",
        "claude-opus-4-5[1m]",
        "anthropic/claude-opus-4.5",
        "global.anthropic.claude-opus-4-5",
        "us-gov.anthropic.claude-opus-4-5-20251101-v1:0",
        "arn:aws:bedrock:eu-west-1:000000000000:inference-profile/eu.anthropic.claude-opus-4-5-v1:0",
    ],
)
def test_spellings_of_one_model(spelling):
    assert canonical_id(spelling) == "claude-opus-4-5"
    assert CATALOG.find(spelling) is model("opus-4-5")


@pytest.mark.parametrize(
    ("spelling", "foreign"),
    [("claude-opus-9", False), ("our-deployment", False), ("", False), ("openai/gpt-5", True)],
)
def test_an_unlisted_model_is_assumed_to_check_unless_it_is_another_vendors(spelling, foreign):
    found = CATALOG.find(spelling)
    assert (found.listed, found.other_vendor, found.checks_prefix) == (False, foreign, not foreign)
    assert found not in CATALOG.listed()


@pytest.mark.parametrize(
    ("name", "fields", "checks"),
    [
        ("claude-opus-9", {"long_prompt": 5}, True),
        ("claude-opus-9", {"checks_prefix": False}, False),
        ("claude-opus-9", {"like": "claude-opus-4-5"}, False),
        ("claude-opus-4-5", {"long_prompt": 5}, False),
        ("gpt-9", {"long_prompt": 5}, False),
    ],
)
def test_listing_a_model_in_settings_does_not_turn_its_check_off(name, fields, checks):
    assert Catalog({name: fields}).find(name).checks_prefix is checks


def test_settings_add_a_model_and_change_another():
    catalog = Catalog(
        {"our-deployment": {"like": "claude-opus-5-5"}, "claude-fable-5-1": {"long_prompt": 5}},
        {"opus-5-5": {"read_by": ["opus-5-6"], "not_read_by": ["fable-5-1"]}},
    )
    ours, fable = catalog.find("our-deployment"), catalog.find("claude-fable-5-1")
    assert (ours.listed, ours.price) == (True, model("opus-5-5").price)
    assert (fable.long_prompt, fable.checks_prefix) == (5, True)
    assert catalog.reads(catalog.find("claude-opus-5-6"), ours) is True
    assert catalog.reads(fable, ours) is False


@pytest.mark.parametrize(
    ("models", "families", "place"),
    [
        ({"x": {"like": "nothing"}}, {}, "models.x.like"),
        ({"x": {"checks_prefix": "yes"}}, {}, "models.x"),
        ({"x": {"misspelt": True}}, {}, "models.x"),
        ({}, {"x": {"read_by": "one"}}, "families.x"),
    ],
)
def test_a_wrong_setting_is_named(models, families, place):
    with pytest.raises(InputError, match=place):
        Catalog(models, families)


def test_a_beta_is_lacking_only_where_the_values_sent_are_known():
    assert not betas.lacks(None, betas.CLEAR_AT)
    assert betas.lacks(frozenset(), betas.CLEAR_AT)
    assert not betas.lacks(
        frozenset({"mid-conversation-system-clear-at-2027-05-01"}), betas.CLEAR_AT
    )


def test_an_unfamiliar_beta_may_turn_anything_on():
    assert betas.surely_lacks(frozenset({betas.BINDING_CONTROLS}), betas.MESSAGE_EFFORT)
    assert not betas.surely_lacks(frozenset({"per-turn-control-2026-07-01"}), betas.MESSAGE_EFFORT)
