import pytest


@pytest.fixture(autouse=True)
def skip_drawing(monkeypatch):
    """Rendering curves.png takes longer than a toy run's training. Runs made by fixtures of wider scope still draw."""
    monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)
