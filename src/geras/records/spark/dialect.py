"""DuckDB's SQL as Spark's. These rules cover the places where sqlglot's own result would mean something else."""

import re
from collections.abc import Callable

import sqlglot
from sqlglot import exp

_FUNCTIONS = {"PREFIX": "startswith", "SUFFIX": "endswith", "EPOCH_US": "unix_micros"}


def for_spark(sql: str) -> str:
    tree = sqlglot.parse_one(sql, read="duckdb")
    for node in reversed(list(tree.dfs())):  # Parts before wholes.
        if (rule := _RULES.get(type(node))) and (new := rule(node)) is not None:
            tree = node.replace(new) if node is tree else (node.replace(new), tree)[1]
    return tree.sql("spark", copy=False)


def _call(name: str, *arguments: exp.Expression) -> exp.Expression:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _double(value: exp.Expression) -> exp.Expression:
    return exp.Cast(this=value, to=exp.DataType.build("double"))


def _number(node: exp.Literal) -> exp.Expression | None:
    """Spark would divide by 365.25 in decimals, and keep six."""
    return _double(exp.Literal.string(node.name)) if not node.is_string and not node.is_int else None


def _anonymous(node: exp.Anonymous) -> exp.Expression | None:
    name, arguments = node.name.upper(), node.expressions
    if name == "ISFINITE":
        return exp.Paren(this=exp.LT(this=_call("abs", *arguments), expression=_double(exp.Literal.string("inf"))))
    if name == "TIMEZONE":  # Our session's clock is UTC.
        in_utc = exp.Cast(this=arguments[1], to=exp.DataType.build("timestampntz"))
        return _call("convert_timezone", exp.Literal.string("UTC"), arguments[0], in_utc)
    if name == "HASH":  # Wide enough to be summed.
        return exp.Cast(this=_call("xxhash64", *arguments), to=exp.DataType.build("decimal(28, 0)"))
    return _call(_FUNCTIONS[name], *arguments) if name in _FUNCTIONS else None


def _full_match(node: exp.RegexpFullMatch) -> exp.Expression:
    return _call("regexp_like", node.this, exp.Literal.string(rf"\A(?:{node.expression.name})\z"))


def _replace(node: exp.RegexpReplace) -> exp.Expression:
    """Spark replaces every match, so a pattern that is not global must be anchored."""
    replacement = re.sub(r"\\(\d)", r"$\1", node.args["replacement"].name)
    return _call("regexp_replace", node.this, node.expression, exp.Literal.string(replacement))


def _not(node: exp.Not) -> exp.Expression | None:
    """For the sake of nulls, which no key of ours has, Spark would send all of the subquery through the driver."""
    if isinstance(node.this, exp.In) and node.this.args.get("query"):
        return exp.Not(this=_call("coalesce", node.this, exp.false()))
    return None


def _try_cast(node: exp.TryCast) -> exp.Expression | None:
    """Spark would not take "1.0" for a whole number, and would take "98.6F" for a number."""
    if node.to.is_type(*exp.DataType.INTEGER_TYPES):
        decimal = exp.TryCast(this=node.this.copy(), to=exp.DataType.build("decimal(38, 0)"), safe=True)
        return _call("coalesce", node.copy(), exp.TryCast(this=decimal, to=node.to, safe=True))
    if node.to.is_type("double"):
        text = exp.Cast(this=node.this.copy(), to=exp.DataType.build("text"))
        is_javas = _call("regexp_like", text, exp.Literal.string(r"(?i)[\d.][df]\s*$|x"))
        return _call("if", is_javas, exp.null(), node.copy())
    return None


def _of_one(node: exp.Greatest | exp.Least) -> exp.Expression | None:
    return None if node.expressions else exp.Paren(this=node.this)


def _star(node: exp.Star) -> None:
    """What is replaced or renamed moves to the end."""
    if changed := [*(node.args.get("replace") or ()), *(node.args.get("rename") or ())]:
        old = [alias.this if alias.arg_key == "rename" else exp.column(alias.args["alias"]) for alias in changed]
        select = node.parent_select
        assert select
        node.set("except_", [*(node.args.get("except_") or ()), *(column.copy() for column in old)])
        node.set("replace", None)
        node.set("rename", None)
        select.set("expressions", [*select.expressions, *changed])


def _select(node: exp.Select) -> None:
    """Lists that are unnested side by side go in step."""
    lists = [column for column in node.expressions if isinstance(column.unalias(), exp.Explode)]
    if len(lists) > 1:
        zipped = _call("inline", _call("arrays_zip", *(column.unalias().this for column in lists)))
        together = exp.Aliases(this=zipped, expressions=[column.args["alias"] for column in lists])
        node.set("expressions", [*(c for c in node.expressions if not any(c is one for one in lists)), together])
    if condition := node.args.pop("qualify", None):
        inner = node.copy().select(condition.this.as_("_kept"), copy=False)
        node.args.clear()
        node.select(exp.Star(except_=[exp.column("_kept")]), copy=False).from_(inner.subquery(), copy=False)
        node.where(exp.column("_kept"), copy=False)


_RULES: dict[type, Callable[..., exp.Expression | None]] = {
    exp.Literal: _number,
    exp.Anonymous: _anonymous,
    exp.RegexpFullMatch: _full_match,
    exp.RegexpReplace: _replace,
    exp.Not: _not,
    exp.TryCast: _try_cast,
    exp.Star: _star,
    exp.Select: _select,
    exp.PercentileCont: lambda node: _call("percentile", node.this, node.expression),
    exp.Greatest: _of_one,
    exp.Least: _of_one,
    exp.Floor: lambda node: _double(_call("floor", node.this)),
    exp.IntDiv: lambda node: _call("div", node.this, node.expression),
    exp.Div: lambda node: _call("try_divide", node.this, node.expression),
    exp.DateDiff: lambda node: _call("datediff", node.this, node.expression),
}
