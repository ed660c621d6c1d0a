"""Reads the records of a sqllogictest file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_QUOTED_OR_COMMENT = r"""\b[rR]'[^']*'|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|--[^\n]*|/\*.*?\*/"""
_STATEMENT = re.compile(rf"(?:{_QUOTED_OR_COMMENT}|[^;])+", re.DOTALL)


@dataclass
class Record:
    """Some SQL and what it must give: an `error`, `rows`, a `count` of rows written, or just success."""

    line: int
    sql: str
    connection: str = "default"
    skipif: frozenset[str] = frozenset()
    error: str | None = None
    rows: list[str] | None = None
    rowsort: bool = False
    count: int | None = None

    def statements(self) -> list[str]:
        return [statement.strip() for statement in _STATEMENT.findall(self.sql) if statement.strip()]


def records(file: Path) -> Iterator[Record]:
    """Yields the `statement` and `query` records. It leaves out `system`, `control` and `sleep`."""
    lines = enumerate(file.read_text(encoding="utf-8").split("\n"), start=1)
    connection, skipif = "default", set[str]()
    for number, header in lines:
        match header.split():
            case ["skipif", label]:
                skipif.add(label)
            case ["connection", name]:
                connection = name
            case ["statement" | "query" | "system" as kind, *options]:
                body = []
                for _, line in lines:
                    if not line:
                        break
                    body.append(line)
                if kind != "system":
                    end = body.index("----") if "----" in body else len(body)
                    record = Record(number, "\n".join(body[:end]), connection, frozenset(skipif))
                    if options[:1] == ["error"]:
                        record.error = " ".join(options[1:])
                    elif options[:1] == ["count"]:
                        record.count = int(options[1])
                    elif kind == "query":
                        record.rows, record.rowsort = body[end + 1 :], "rowsort" in options
                    yield record
                connection, skipif = "default", set()
            case [word, *_] if word not in ("control", "sleep") and not word.startswith("#"):
                raise ValueError(f"{file}:{number}: cannot read a record that starts with `{word}`")
