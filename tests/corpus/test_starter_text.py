from chinese_electra.corpus.starter import _parse_tagged, starter_text


def test_no_evaluation_text_is_pretrained_or_fine_tuned_on():
    starter = starter_text()
    seen = [*starter.pretraining["news"], *starter.pretraining["reviews"]]
    seen += [row[0] for task in (starter.ner, starter.sentiment) for row in task["train"]]
    sentences = {sentence for text in seen for sentence in text.split("。") if len(sentence) >= 30}
    evaluation = [
        row[0] for task in (starter.ner, starter.sentiment) for split in ("dev", "test") for row in task[split]
    ]
    assert len(evaluation) == len(set(evaluation)) == 4000
    assert not set(evaluation) & set(seen)
    assert not {sentence for text in evaluation for sentence in text.split("。") if sentence.isalpha()} & sentences


def test_surname_and_given_name_are_one_entity_and_a_list_of_names_is_not():
    text, entities = _parse_tagged("张/nr  三/nr  李/nr  小四/nr  克林顿/nr  王/nr  五/nr  到/v  北京/ns")
    assert [(text[start:end], kind) for start, end, kind in entities] == [
        ("张三", "PER"),
        ("李小四", "PER"),
        ("克林顿", "PER"),
        ("王五", "PER"),
        ("北京", "LOC"),
    ]
