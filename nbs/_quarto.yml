project:
  type: website
  output-dir: _docs
  resources: [fonts/]

format:
  html:
    theme: [cosmo, site.scss]
    css: fonts/math.css
    toc: true
    tbl-colwidths: false
    html-math-method: mathml  # needs no network
    code-overflow: wrap
    grid: {sidebar-width: 220px, body-width: 1000px, margin-width: 160px, gutter-width: 0.8rem}  # for 120 columns

website:
  title: ocvqa
  search: true
  page-navigation: true
  sidebar:
    style: floating
    collapse-level: 2
    contents:
      - index.md
      - section: Using it
        contents:
          - guide/probe.md
          - guide/tour.ipynb
          - guide/slot-model.ipynb
          - guide/paper-table.ipynb
          - guide/encoders.ipynb
          - guide/own-model.ipynb
          - guide/own-data.md
          - guide/reproducing.md
      - section: The method
        contents:
          - data/worlds/splits.ipynb
          - data/worlds/sampling.ipynb
          - data/questions/executor.ipynb
          - data/questions/generator.ipynb
          - encoders/encoder.ipynb
          - models/slot_attention.ipynb
          - models/dinosaur.ipynb
          - encoders/kmeans.ipynb
          - models/cross_attention.ipynb
          - models/reader.ipynb
          - models/flops.ipynb
          - report/statistics.ipynb
          - probing/pointer.ipynb
          - probing/heads.ipynb
      - section: Results and limits
        contents:
          - guide/results.ipynb
          - guide/statistics.md
          - guide/gallery.ipynb
          - guide/readings.md
          - guide/speed.ipynb
          - guide/gpu.md
          - guide/limits.md
      - section: Reference
        contents: [guide/glossary.md, api.ipynb, guide/cli.md, guide/config.md, guide/formats.md, guide/contributing.md, guide/citing.md]
      - section: Internals  # must be last; tools/pages.py gives each folder a page of contents, and search leaves them out
        contents: [core, engine, data, models, encoders, report, probing, vqa, bench, api, cli.ipynb, launch.ipynb]
