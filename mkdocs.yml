site_name: covey
site_dir: build/site
use_directory_urls: false
strict: true
theme:
  name: mkdocs
  highlightjs: false
hooks: [docs/site.py]
exclude_docs: site.py
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight: {noclasses: true}]
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/typing]
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            filters: ["!^_"]
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
nav:
  - Home: index.md
  - Tutorials: [tutorials/existing-project.md, tutorials/own-environment.md, tutorials/compare-a-reward.md, tutorials/steer-trains.md, tutorials/tournament.md]
  - Games: [environments.md, pursuit.md, pursuit-chases.md, pursuit-files.md, flatland.md, flatland-observations.md, scheduling.md, delays.md, flatland-kit.md, halite.md, swarms.md, connect-four.md]
  - Your own: [wrappers.md, games.md, own-games.md, players.md]
  - Training: [training.md, baselines.md, choices.md, search.md, search-exports.md, self-play.md, clusters.md, algorithms.md]
  - Results: [evaluation.md, ladders.md, exploiting.md, compare.md, submissions.md, performance.md]
  - Reference: [reference.md, architecture.md, changelog.md]
