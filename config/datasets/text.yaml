# Each `sample` gives the sizes that USB uses, per class. `sample: null` takes the whole dataset.

imdb:
  description: Film reviews, positive or negative (Maas et al., 2011)
  licence: none stated
  modality: text
  downloads:
    - url: http://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz
      sha256: c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe
  reader: files
  files:
    train: 'train/(?P<label>pos|neg)/[^/]+\.txt'
    test: 'test/(?P<label>pos|neg)/[^/]+\.txt'
  classes: [pos, neg]
  substitute: {"<br />": " "}
  expected: {train: 25000, test: 25000}
  sample: {train: 11500, validation: 1000}
  usb_folder: aclImdb

ag_news:
  description: News items on four topics (Gulli; Zhang et al., 2015)
  licence: non-commercial use
  modality: text
  downloads:
    - url: https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/555590db4219b1243abb1918effd6a7425a2d75f/data/ag_news_csv/train.csv
      sha256: 76a0a2d2f92b286371fe4d4044640910a04a803fdd2538e0f3f29a5c6f6b672e
    - url: https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/555590db4219b1243abb1918effd6a7425a2d75f/data/ag_news_csv/test.csv
      sha256: 521465c2428ed7f02f8d6db6ffdd4b5447c1c701962353eb2c40d548c3c85699
  reader: table
  table: &title_and_body
    - &titled {file: train.csv, delimiter: ",", columns: [label, title, body], input: [title, body]}
    - {<<: *titled, file: test.csv, part: test}
  first_label: 1
  classes: [World, Sports, Business, Sci/Tech]
  # A lone backslash marks a line break, whatever letter follows it.
  substitute: {'\': " "}
  expected: {train: 120000, test: 7600}
  sample: {train: 25000, validation: 2500}
  usb_folder: ag_news

amazon_review:
  description: Product reviews of one to five stars (McAuley and Leskovec; Zhang et al., 2015)
  licence: none stated
  modality: text
  downloads:
    - url: https://s3.amazonaws.com/fast-ai-nlp/amazon_review_full_csv.tgz
      size: 643695014
      mirrors:
        - {file: amazon_review_full_csv.tar.gz, md5: 57d28bd5d930e772930baddf36641c7c}
  reader: table
  table: *title_and_body
  substitute: &line_breaks {'\n': " "}
  expected: {train: 3000000, test: 650000}
  sample: {train: 50000, validation: 5000, test: 13000}
  usb_folder: amazon_review

yelp_review:
  description: Business reviews of one to five stars (Yelp; Zhang et al., 2015)
  licence: Yelp's dataset agreement
  modality: text
  downloads:
    - url: https://s3.amazonaws.com/fast-ai-nlp/yelp_review_full_csv.tgz
      sha256: 56006b0a17a370f1e366504b1f2c3e3754e4a3dda17d3e718a885c552869a559
      mirrors:
        - {file: yelp_review_full_csv.tar.gz, md5: f7ddfafed1033f68ec72b9267863af6c}
  reader: table
  table:
    - &review {file: train.csv, delimiter: ",", columns: [label, text], input: text}
    - {<<: *review, file: test.csv, part: test}
  substitute: *line_breaks
  expected: {train: 650000, test: 50000}
  sample: {train: 50000, validation: 5000}
  usb_folder: yelp_review

yahoo_answers:
  description: Questions on ten topics (Yahoo; Zhang et al., 2015)
  licence: none stated
  modality: text
  downloads:
    - url: https://s3.amazonaws.com/fast-ai-nlp/yahoo_answers_csv.tgz
      sha256: 2d4277855faf8b35259009425fa8f7fe1888b5644b47165508942d000f4c96ae
      mirrors:
        - {file: yahoo_answers_csv.tar.gz, md5: f3f9899b997a42beb24157e62e3eea8d}
  reader: table
  table:
    - &question {<<: *titled, columns: [label, title, body, answer]}
    - {<<: *question, file: test.csv, part: test}
  first_label: 1
  classes:
    - Society & Culture
    - Science & Mathematics
    - Health
    - Education & Reference
    - Computers & Internet
    - Sports
    - Business & Finance
    - Entertainment & Music
    - Family & Relationships
    - Politics & Government
  substitute: *line_breaks
  expected: {train: 1400000, test: 60000}
  sample: {train: 50000, validation: 5000}
  usb_folder: yahoo_answers
