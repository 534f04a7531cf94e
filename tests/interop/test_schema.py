"""The derived schemas give the verdicts of the official schemas."""

import copy
import random
import re

import jsonschema_rs
import pytest

from acp_harness.protocol import VERSIONS
from tests.interop import programs

MESSAGE_COUNT = 20_000
SAMPLES = {
    "null": [None],
    "boolean": [True, False],
    "integer": [0, 1, 7],
    "number": [0.5, 3],
    "string": ["", "text", "/a/b"],
    "array": [[], ["x"]],
    "object": [{}, {"k": "v"}],
}
ANY = [value for values in SAMPLES.values() for value in values] + [
    -1,
    70_000,
    -32022,
    2**53,
    "k" * 256,
]


def generate_value(schema, definitions, rng):
    """Return a random value that is probably valid for `schema`."""
    if "const" in schema or "enum" in schema:
        return rng.choice(schema.get("enum") or [schema["const"]])
    parts = list(schema.get("allOf", ()))
    parts += [definitions[schema["$ref"].split("/")[-1]]] if "$ref" in schema else []
    parts += [rng.choice(schema[key]) for key in ("anyOf", "oneOf") if key in schema]
    values = [generate_value(part, definitions, rng) for part in parts]
    kind = schema.get("type")
    if "if" in schema and rng.random() < 0.3:  # An error object with the code that requires `data`.
        data = generate_value(schema["then"]["properties"]["data"], definitions, rng)
        return {"code": -32022, "message": "m", "data": data}
    kind = rng.choice(kind) if isinstance(kind, list) else kind
    if kind == "object" or "properties" in schema:
        fields = schema.get("properties", {})
        if isinstance(schema.get("additionalProperties"), dict):
            fields = {"key": schema["additionalProperties"]}
        chosen = [n for n in fields if n in schema.get("required", ()) or rng.random() < 0.6]
        properties = {name: generate_value(fields[name], definitions, rng) for name in chosen}
        return {key: item for part in (*values, properties) for key, item in part.items()}
    if kind == "array":
        return [generate_value(schema["items"], definitions, rng) for _ in range(rng.randrange(3))]
    return values[0] if values else copy.deepcopy(rng.choice(SAMPLES.get(kind, ANY)))


def iter_locations(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_locations(value[key])


def mutate_value(value, tags, property_names, rng):
    root = [value]
    parent, key = rng.choice(list(iter_locations(root)))
    change = rng.choice(["delete", "null", "retype", "tag", "add", "snake"])
    if change == "delete" and parent is not root:
        del parent[key]
    elif change == "add" and isinstance(parent, dict):
        parent[rng.choice(["extra", rng.choice(property_names)])] = rng.choice(ANY)
    elif change == "snake" and isinstance(parent, dict):
        parent[re.sub("[A-Z]", lambda match: "_" + match[0].lower(), key)] = parent.pop(key)
    else:
        parent[key] = rng.choice({"null": [None], "tag": tags}.get(change, ANY))
    return root[0]


def is_invalid_terminal_method(violation):
    """The official v1 schema accepts such a method as an untagged one. We select by the tag."""
    return re.match(r"authMethods\[\d+\]\.(args|env)\b", violation.path)


def load_definitions(version):
    """Return the official definitions, with the changes that the specification made since."""
    definitions = programs.load_official_schema(version)["$defs"]
    if version == 2:
        definitions["RequestId"]["anyOf"][0] |= {"minimum": 1 - 2**53, "maximum": 2**53 - 1}
        for type_name, name, schema in (
            ("McpServer", "name", {"type": "string"}),
            ("SessionConfigOption", "currentValue", {}),
        ):
            catch_all = definitions[type_name]["anyOf"][-1]
            catch_all["properties"][name] = schema
            catch_all["required"].append(name)
    return definitions


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("version", VERSIONS)
def test_verdicts_equal_the_official_schemas(version, seed):
    definitions, derived = load_definitions(version), VERSIONS[version].stable_schema
    methods = [method for method in VERSIONS[version].methods.values() if method.stable]
    type_names = [name for method in methods for name in (method.params, method.result) if name]
    official = {
        name: jsonschema_rs.Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions})
        for name in type_names
    }
    tags = sorted(set(re.findall(r"'const': '(\w+)'", str(definitions))))
    property_names = ["type", "sessionId", "requestId", "toolCallId", "error", "stopReason"]
    update_type = VERSIONS[version].methods["session/update"].params
    weights = [30 if name == update_type else 1 for name in type_names]
    rng = random.Random(seed)
    disagreements, invalid_count, stricter_count = [], 0, 0
    for name in rng.choices(type_names, weights, k=MESSAGE_COUNT):
        value = generate_value(definitions[name], definitions, rng)
        value = mutate_value(value, tags, property_names, rng)
        violations = derived.find_violations(name, value)
        assert derived.get_validator(name)(value) == (not violations), f"no violation for {value}"
        invalid_count += bool(violations)
        if official[name].is_valid(value) == (not violations):
            continue
        if version == 1 and violations and all(map(is_invalid_terminal_method, violations)):
            stricter_count += 1
        else:
            disagreements.append((name, violations, value))
    print(f"{invalid_count} of {MESSAGE_COUNT} invalid; {stricter_count} invalid terminal methods")
    assert disagreements == []
    assert MESSAGE_COUNT * 0.3 < invalid_count < MESSAGE_COUNT * 0.9
