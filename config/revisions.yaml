# The commit that is fetched from each of the catalogue's repositories on the Hugging Face Hub, unless a
# study gives a `revision`. These are no part of a run's id: its result records the digest of the weights.

facebook/dinov2-small: ed25f3a31f01632728cabb09d1542f84ab7b0056
facebook/dinov2-base: f9e44c814b77203eaa57a6bdbbd535f21ede1415
facebook/wav2vec2-base-960h: 22aad52d435eb6dbaf354bdad9b0da84ce7d6156
FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
google-bert/bert-base-uncased: 86b5e0934494bd15c9632b12f734a8a67f723594
sentence-transformers/all-MiniLM-L6-v2: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41
sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
