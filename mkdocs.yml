site_name: lsqcore
site_dir: build/site
strict: true
theme:
  name: readthedocs
extra_css: [style.css]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: __all__
nav:
  - index.md
  - gallery.md
  - Tasks:
      - usage.md
      - results.md
      - data.md
      - options.md
      - bases.md
      - smoothing.md
      - robust.md
      - families.md
      - panels.md
      - measurements.md
      - complex.md
      - penalties.md
      - gradient-descent.md
      - curves.md
      - global-fits.md
      - optimize.md
      - many-fits.md
      - large-data.md
      - linalg.md
      - estimators.md
      - flexible-models.md
      - compiled-code.md
  - Look up:
      - coming-from.md
      - accuracy.md
      - benchmarks.md
      - limits.md
      - platforms.md
      - reference.md
  - Develop:
      - architecture.md
      - contributing.md
