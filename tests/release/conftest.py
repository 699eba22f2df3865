import pytest

from chinese_electra import finetune
from tests.tasks import toy

EXAMPLES = {"classification": toy.reviews, "ner": toy.sentences, "mrc": toy.questions, "choice": toy.choices}
EXAMPLES |= {"multilabel": toy.topics, "regression": toy.ratings}


@pytest.fixture(scope="session")
def fine_tuned(tmp_path_factory):
    """Takes a kind of task, and gives the folder of a model for it and a file of its examples."""
    made = {}

    def make(kind):
        if kind not in made:
            folder = tmp_path_factory.mktemp(kind)
            data = toy.write_lines(folder / "data.jsonl", EXAMPLES[kind](120))
            model = toy.save_model(folder / "start", num_hidden_layers=1)
            finetune(model, train=data, out=folder / "tuned", kind=kind, **toy.LEARN)
            made[kind] = folder / "tuned", data
        return made[kind]

    return make
