plugins: mine.py
protocol: finetune
dataset: {name: texts, modality: text, reader: table, path: texts.csv, table: {input: text}}
labels: 6
backbone: {name: bert, family: transformers, weights: {path: bert}}
algorithms: [label_spreading, mine]
seeds: 0
training: {steps: 60, evaluations: 2, learning_rate: 0.003, precision: float32}
execution: {device: cpu}
