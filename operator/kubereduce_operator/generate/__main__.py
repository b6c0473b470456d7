"""Rewrite the generated files of this checkout."""

from pathlib import Path

from kubereduce_operator.generate import generated_files

for path, text in generated_files().items():
    (Path(__file__).parents[3] / path).write_text(text, encoding="utf-8")
    print(path)
