project:
  type: website
  output-dir: _docs
  render: ["**/*.ipynb", "**/*.md", "!reports/"]

format:
  html:
    theme: cosmo
    toc: true
    html-math-method: mathml  # needs no network
    code-overflow: wrap

website:
  title: ocvqa
  search: true
  page-navigation: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.md
      - guide/probe.md
      - guide/tour.ipynb
      - guide/slot-model.ipynb
      - guide/encoders.ipynb
      - guide/own-model.ipynb
      - guide/own-data.md
      - guide/reproducing.md
      - guide/results.md
      - guide/statistics.md
      - guide/gallery.ipynb
      - guide/readings.md
      - guide/speed.md
      - guide/limits.md
      - section: Reference
        contents: [api.ipynb, guide/cli.md, guide/config.md, guide/formats.md]
      - guide/contributing.md
      - guide/citing.md
      - auto: core
      - auto: engine
      - auto: pooling
      - auto: protocol
      - auto: worlds
      - auto: render
      - auto: questions
      - auto: datasets
      - auto: models
      - auto: features
      - auto: training
      - auto: analysis
      - auto: reporting
      - auto: experiments
      - auto: bench
      - auto: explore
      - cli.ipynb
