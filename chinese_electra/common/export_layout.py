"""Where an export keeps the model to fine-tune or continue. Whatever takes an export's folder looks there."""

EXPORTED_ENCODERS = ("discriminator", "model")
