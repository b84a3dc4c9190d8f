"""Every function that reads a table, and a user who does what an error says."""

import re

import pandas as pd

import softmax_numba as sn

MODELS = {
    "fit": sn.fit,
    "fit_path": lambda *data, **options: sn.fit_path(*data, penalties=[9, 1], **options).models[1],
    "fit_cv": lambda *data, **options: sn.fit_cv(*data, penalties=[1], **options).model,
    "infer": lambda *data, **options: sn.infer(*data, **options).model,
    "formula": lambda *data, **options: sn.infer(*data, formula=".", **options).model,
}


def follow(message, X, choice=0):
    """Run the code in a message, and return the new X. Each line may offer a `choice` of two."""
    names = {"X": X.copy() if isinstance(X, pd.DataFrame) else X, "pandas": pd}
    offers = [re.findall("`(.*?)`", line) for line in message.splitlines()]
    steps = [offer[choice] for offer in offers if offer]
    assert steps, message
    for step in sorted(steps, key=lambda step: "to_pandas" not in step):
        exec(step if step.startswith(("X =", "X[")) else f"X = {step}", names)
    return names["X"]
