"""As much of IAM's evaluation as the generated policies need. Anything else raises."""

import json
import re


def statements(simulator, role_name):
    role = simulator.iam.get_role(role_name)
    documents = [*role.policies.values(), *(p.document for p in role.managed_policies.values())]
    return [one for text in documents for one in _list(json.loads(text)["Statement"])]


def actions(statements):
    return {a for s in statements if s["Effect"] == "Allow" for a in _list(s["Action"])}


def allows(statements, call):
    def effects(resource, context):
        return {s["Effect"] for s in statements if _applies(s, call.action, resource, context)}

    return bool(call.resources) and all(
        effects(*target) == {"Allow"} for target in call.resources.items()
    )


def _applies(statement, action, resource, context):
    return (
        _like(action, statement["Action"])
        and _like(resource, statement["Resource"])
        and all(
            _holds(operator, context.get(key), wanted)
            for operator, conditions in statement.get("Condition", {}).items()
            for key, wanted in conditions.items()
        )
    )


def _holds(operator, given, wanted):
    quantifier, _, name = operator.rpartition(":")
    test = {"Bool": _equal, "StringEquals": _equal, "StringLike": _like}[
        name.removesuffix("IfExists")
    ]
    if quantifier == "ForAllValues":
        return all(test(value, wanted) for value in _list(given or []))
    return name.endswith("IfExists") if given is None else test(given, wanted)


def _equal(value, wanted):
    return value in _list(wanted)


def _like(value, patterns):
    expressions = (re.escape(p).replace(r"\*", ".*").replace(r"\?", ".") for p in _list(patterns))
    return any(re.fullmatch(expression, value) for expression in expressions)


def _list(value):
    return value if isinstance(value, list) else [value]
