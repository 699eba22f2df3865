description: The 60 million characters that the recipe was measured on and the shipped models were trained on.
# Several sources have no licence for the text itself, so the files are not distributed. $CHINESE_ELECTRA_TEXT is the
# folder that holds them. The weights are a judgement made before any run: general prose counts for more than its size.
vocab: build
cleaning:
  mask_personal_data: true
sources:
  web_articles_sogou:
    input: ${CHINESE_ELECTRA_TEXT}/web_articles_sogou.jsonl.xz
    weight: 31
    licence: "Sogou's news collection, from shenfanyi/nlp_Chinese_corpus; no licence, and publishers keep their rights"
  wikipedia_zh:
    input: ${CHINESE_ELECTRA_TEXT}/wikipedia_zh.jsonl.xz
    weight: 14
    licence: "Chinese Wikipedia; CC BY-SA"
  news_xinwenlianbo:
    input: ${CHINESE_ELECTRA_TEXT}/news_xinwenlianbo.jsonl.xz
    weight: 14
    licence: "Xinwen Lianbo transcripts, from DuckBurnIncense/xin-wen-lian-bo (MIT); the text is CCTV's"
  essays_weekly:
    input: ${CHINESE_ELECTRA_TEXT}/essays_weekly.jsonl.xz
    weight: 6
    licence: "ruanyf/weekly; called open source, with no licence named"
  reviews_shopping:
    input: ${CHINESE_ELECTRA_TEXT}/reviews_shopping.jsonl.xz
    weight: 6
    licence: "Shopping and takeaway reviews, from SophonPlus/ChineseNlpCorpus; no licence stated"
  tech_articles_lctt:
    input: ${CHINESE_ELECTRA_TEXT}/tech_articles_lctt.jsonl.xz
    weight: 5
    licence: "LCTT/TranslateProject (Apache-2.0); the originals keep their own terms"
  talks_taiwan:
    input: ${CHINESE_ELECTRA_TEXT}/talks_taiwan.jsonl.xz
    weight: 5
    licence: "Audrey Tang's transcripts, audreyt/transcript; CC0 1.0"
  history_vernacular:
    input: ${CHINESE_ELECTRA_TEXT}/history_vernacular.jsonl.xz
    weight: 5
    licence: "Modern translations of classics, from NiuTrans/Classical-Modern (MIT), which gathered them from websites"
  reviews_books:
    input: ${CHINESE_ELECTRA_TEXT}/reviews_books.jsonl.xz
    weight: 3
    licence: "Book reviews, from dbiir/UER-py (Apache-2.0); their writers keep their rights"
  laws_prc:
    input: ${CHINESE_ELECTRA_TEXT}/laws_prc.jsonl.xz
    weight: 3
    licence: "Laws of the PRC, from LawRefBook/Laws; official texts"
  dialogue_kdconv:
    input: ${CHINESE_ELECTRA_TEXT}/dialogue_kdconv.jsonl.xz
    weight: 2
    licence: "KdConv (thu-coai); Apache-2.0"
  literature_luxun:
    input: ${CHINESE_ELECTRA_TEXT}/literature_luxun.jsonl.xz
    weight: 2
    licence: "Lu Xun's works; public domain"
  laws_taiwan:
    input: ${CHINESE_ELECTRA_TEXT}/laws_taiwan.jsonl.xz
    weight: 1
    licence: "Statutes of Taiwan, from kong0107/mojLawSplitJSON; official texts"
  recipes_howtocook:
    input: ${CHINESE_ELECTRA_TEXT}/recipes_howtocook.jsonl.xz
    weight: 1
    licence: "Anduin2017/HowToCook; Unlicense"
  tech_wiki_oi:
    input: ${CHINESE_ELECTRA_TEXT}/tech_wiki_oi.jsonl.xz
    weight: 1
    licence: "OI-wiki; CC BY-SA 4.0 and SATA"
  tech_book_d2l:
    input: ${CHINESE_ELECTRA_TEXT}/tech_book_d2l.jsonl.xz
    weight: 1
    licence: "Dive into Deep Learning, d2l-ai/d2l-zh; Apache-2.0"
