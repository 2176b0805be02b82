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
      - guide/tour.ipynb
      - guide/encoders.ipynb
      - guide/own-data.md
      - guide/reproducing.md
      - guide/results.md
      - guide/gallery.ipynb
      - guide/readings.md
      - guide/speed.md
      - guide/limits.md
      - section: Reference
        contents: [api.ipynb, guide/cli.md, guide/config.md, guide/formats.md]
      - guide/contributing.md
      - guide/citing.md
      - section: Core
        contents: core
      - section: Engine
        contents: engine
      - section: Pooling
        contents: pooling
      - section: Protocol
        contents: protocol
      - section: Worlds
        contents: worlds
      - section: Rendering
        contents: render
      - section: Questions
        contents: questions
      - section: Datasets
        contents: datasets
      - section: Models
        contents: models
      - section: Features
        contents: features
      - section: Training
        contents: training
      - section: Analysis
        contents: analysis
      - section: Reporting
        contents: reporting
      - section: Experiments
        contents: experiments
      - section: Benchmarks
        contents: bench
      - section: Exploring
        contents: explore
      - cli.ipynb
