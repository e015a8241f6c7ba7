name: semibench
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.15
  - c-compiler  # for immutables, which Snakemake needs and which has no wheel for this Python
  - git
  - make
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
