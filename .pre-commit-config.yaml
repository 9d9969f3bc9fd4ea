# The quick part of `make lint`, with the tools that `make install` put in .venv.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi, markdown]
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        files: \.(cpp|hpp|h|cu|cuh)$
      - id: actionlint # not from pip: install it before you edit a workflow
        name: actionlint
        entry: actionlint
        language: system
        files: ^(\.github/workflows/.*|examples/github-actions)\.yml$
