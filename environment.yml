name: semibench
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.15
  - git
  - make
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
