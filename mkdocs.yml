site_name: fieldsteps
theme: {name: readthedocs, highlightjs: false}
plugins:
  - search
  - mkdocs-jupyter: {include: ["*.ipynb"], execute: true, allow_errors: false, cache: false, no_prompt: true}
  - mkdocstrings:
      handlers:
        python:
          paths: [app]
          options: {docstring_style: numpy, show_root_heading: true, show_source: false, heading_level: 3}
nav:
  - index.md
  - Tutorials: [tutorials/avian.md, tutorials/divides.md, tutorials/calibration.md, tutorials/network.md]
  - Notebooks:
      - Which sites to visit: notebooks/avian.ipynb
      - Parameters for catchments: notebooks/divides.ipynb
      - Weather or pumps: notebooks/calibration.ipynb
  - Avian clustering: [avian.md, avian-input.md, avian-rules.md, avian-daily.md, avian-method.md, avian-accuracy.md]
  - Divide clustering: [divides.md, divides-input.md, divides-method.md, regionalization.md, regionalization-input.md, regionalization-method.md, ngen.md]
  - Calibration: [calibration.md, calibration-input.md, calibration-forecasts.md, calibration-models.md, calibration-network.md, calibration-method.md, calibration-search.md, calibration-accuracy.md]
  - Running: [files.md, formats.md, batch.md, containers.md, moveapps.md, moveapps-avian.md]
  - Reference: [api.md, performance.md, architecture.md]
