site_name: leastfav
site_description: Estimation with guarantees
strict: true
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [framework, plugins]
          options:
            extensions: [.ci/fence_doctests.py]
            show_source: false
            show_root_heading: true
            show_bases: false
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
nav:
  - Choosing a method: index.md
  - guarantees.md
  - Methods:
      - fit.md
      - conformity.md
      - proof.md
      - shrinkage.md
      - pooling.md
      - wasserstein.md
      - radii.md
      - signals.md
      - robust-filter.md
      - models.md
      - baselines.md
  - Worked examples:
      - dose-response.md
      - lifetimes.md
      - forecast.md
  - Using it:
      - composing.md
      - problem-files.md
      - plots.md
      - studies.md
  - Extending it:
      - plugins.md
      - testing.md
      - architecture.md
  - Reference:
      - api.md
      - limits.md
      - performance.md
      - papers.md
      - changelog.md
