"""A metric's name includes its options, as in `my_code.level_set_error(probability=0.9)`.

The name is therefore all that a job or a result file needs to identify the metric.
"""

import ast
from keyword import iskeyword
from typing import Any

from depthdensity.core.registry import is_import_path


class _NonFiniteLiterals(ast.NodeTransformer):
    """Turns the `repr` of infinity and NaN, which are not literals, into constants."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(float(node.id))


def format_metric_name(entry: Any) -> str:
    """Return the value of the `metric` column for a name, or a mapping of `name` and options."""
    if isinstance(entry, dict):
        options = {key: value for key, value in entry.items() if key != "name"}
        name = entry.get("name")
    else:
        name, options = parse_metric_name(entry) if isinstance(entry, str) else (None, {})
    if not isinstance(name, str):
        raise ValueError(
            "write a metric as its name, or as {name: my_code.error, probability: 0.9}; "
            f"not {entry!r}"
        )
    for key in options:
        if not str(key).isidentifier() or iskeyword(str(key)):
            raise ValueError(f"the option {key!r} of {name} is not a valid Python parameter name")
    name = name if is_import_path(name) else name.lower()
    arguments = ", ".join(f"{key}={options[key]!r}" for key in sorted(options))
    return f"{name}({arguments})" if options else name


def parse_metric_name(name: str) -> tuple[str, dict[str, Any]]:
    """Return the built-in name or import path, and the options, of a `format_metric_name`."""
    function_name, parenthesis, arguments = name.partition("(")
    if not parenthesis:
        return name, {}
    try:
        match ast.parse(f"metric({arguments}", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords):
                return function_name, {
                    str(keyword.arg): ast.literal_eval(_NonFiniteLiterals().visit(keyword.value))
                    for keyword in keywords
                }
    except SyntaxError, ValueError:
        pass
    raise ValueError(
        f"cannot read the options of {name!r}; write {{name: {function_name}, OPTION: VALUE}}, "
        "with numbers, strings, booleans, lists or mappings as values"
    )


def is_user_defined_metric(name: str) -> bool:
    """Return whether a `format_metric_name` starts with an import path."""
    return is_import_path(name.partition("(")[0])
