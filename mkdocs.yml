site_name: opsdk
site_description: Write a custom operator once, and run it anywhere that you work
strict: true
use_directory_urls: false
exclude_docs: |
  hooks.py
  __pycache__
hooks: [docs/hooks.py]
extra_css: [style.css]
validation:
  anchors: warn
  omitted_files: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins/npu, plugins/xpu]
          options:
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            separate_signature: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true

nav:
  - Start: index.md
  - Tutorials:
      - tutorials/first-op.md
      - tutorials/fast-in-c.md
      - tutorials/gradients.md
      - tutorials/catching-bugs.md
      - tutorials/porting.md
      - tutorials/cuda.md
      - tutorials/shipping.md
      - tutorials/backend.md
  - Reference:
      - declaring.md
      - calling.md
      - rows.md
      - decomposition.md
      - c-kernels.md
      - c-abi.md
      - devices.md
      - cuda.md
      - standard-ops.md
      - frameworks.md
      - jax.md
      - checking.md
      - sanitizer.md
      - paddle-framework.md
      - paddle.md
      - plugins.md
      - conformance.md
      - opencl.md
      - command-line.md
      - api.md
      - limits.md
  - Project:
      - architecture.md
      - benchmarks.md
