"""Formats the result of a Spark query as `delta-slt` formats ours."""

from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, BinaryType, DataType, MapType, StructType, VariantType


def cells(result: DataFrame) -> list[list[str]]:
    """Runs the query and returns its cells. Spark makes the text, since Python's types hold fewer values."""
    types = [field.dataType for field in result.schema]
    names = [f"c{index}" for index in range(len(types))]
    texts = result.toDF(*names).selectExpr(*map(_text, names, types))
    return [[_cell(text) for text in row] for row in texts.collect()]


def _cell(text: str | None) -> str:
    return "NULL" if text is None else text.replace("\n", "\\n") or "(empty)"


def _text(value: str, of: DataType) -> str:
    """Returns an expression for the text of `value`, which is NULL if the value is."""
    match of:
        case BinaryType():
            return f"lower(hex({value}))"
        case VariantType():
            return f"to_json({value})"
        case ArrayType():
            return _joined("[", value, _item("e", of.elementType), "]")
        case MapType():
            entry = f"{_item('e.key', of.keyType)} || ' -> ' || {_item('e.value', of.valueType)}"
            return _joined("{", f"map_entries({value})", entry, "}")
        case StructType():
            members = ["', '"]
            for field in of:
                name = field.name.replace("`", "``")
                label = f"string(x'{field.name.encode().hex()}')"
                members.append(f"{label} || ': ' || {_item(f'{value}.`{name}`', field.dataType)}")
            return f"if({value} IS NULL, NULL, '{{' || concat_ws({', '.join(members)}) || '}}')"
        case _:
            return f"CAST({value} AS STRING)"


def _item(value: str, of: DataType) -> str:
    """Like `_text` for a part of a nested value, where the string NULL is quoted."""
    return rf"coalesce(regexp_replace({_text(value, of)}, r'\ANULL\z', '\'NULL\''), 'NULL')"


def _joined(opening: str, array: str, item: str, closing: str) -> str:
    return f"('{opening}' || array_join(transform({array}, e -> {item}), ', ') || '{closing}')"
