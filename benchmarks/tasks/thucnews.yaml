description: THUCNews, whole Sina news articles, in the ten-topic cut that Chinese-BERT-wwm reports.
description_zh: THUCNews：新浪新闻篇章分类，采用 Chinese-BERT-wwm 所用的十类子集。
kind: classification
version: 1
adapt_to_data: false
files:
  train: thucnews/cnews.train.txt
  dev: thucnews/cnews.val.txt
  test: thucnews/cnews.test.txt
rows: {train: 50000, dev: 5000, test: 10000}
columns: {text: 2, label: 1}  # the files have no header
labels: [体育, 财经, 房产, 家居, 教育, 科技, 时尚, 时政, 游戏, 娱乐]
settings:
  all: {max_length: 512, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, bias_correction: false}  # Chinese-BERT-wwm's
source: https://github.com/gaussic/text-classification-cnn-rnn (cut from http://thuctc.thunlp.org)
licence: THUCTC's terms
credit: Tsinghua University's THUCTC; the cut is gaussic's
