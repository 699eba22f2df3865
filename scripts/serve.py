"""A fine-tuned model as a web service. Run it with `uvicorn serve:app`."""

from fastapi import FastAPI, HTTPException

from chinese_electra import Predictor, UserError

app = FastAPI()
predictor = Predictor("runs/comments-onnx")


@app.post("/predict")
def predict(inputs: list[str | dict]) -> list[dict]:
    try:
        return predictor(inputs)
    except UserError as error:
        raise HTTPException(422, str(error)) from error
