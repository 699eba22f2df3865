"""Load a model, fine-tune it, predict with it, and detect wrong characters. Private."""
