site_name: Gimlet
theme: readthedocs
exclude_docs: "*.py"
markdown_extensions: [tables, fenced_code]
validation:
  anchors: warn
nav:
  - Start: index.md
  - Train: train.md
  - Write a variant: hooks.md
  - Agents: agents.md
  - Environments: environments.md
  - Compare and publish: compare.md
  - Sweeps: sweeps.md
  - Export: export.md
  - From Dopamine: from-dopamine.md
  - Results: results.md
  - Architecture: architecture.md
  - Reference: reference.md
