"""From a CSV file to a saved, tuned pipeline: `python examples/adult.py adult.csv`.

The file is the UCI Adult census data, with a header row, empty cells where values are missing, and
the label in the column "income". Without a file, a made-up table of the same kind stands in.
"""

import io
import sys

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import statrs_py
from statrs_py.linear_model import LogisticRegressionCV
from statrs_py.preprocessing import TableEncoder


def made_up_csv(n_rows=3000):
    rng = np.random.default_rng(0)
    age, hours = rng.integers(18, 70, n_rows), rng.integers(10, 70, n_rows)
    job = rng.choice(["Clerical", "Manager", "Sales", "Service", ""], n_rows)
    score = (age - 44) / 10 + (hours - 40) / 15 + 3 * (job == "Manager") - 2
    income = np.where(score > rng.logistic(size=n_rows), ">50K", "<=50K")
    table = pd.DataFrame({"age": age, "occupation": job, "hours": hours, "income": income})
    return io.StringIO(table.to_csv(index=False))


if __name__ == "__main__":
    people = pd.read_csv(sys.argv[1] if len(sys.argv) > 1 else made_up_csv())
    income = people.pop("income")
    train, test, y_train, y_test = train_test_split(people, income, random_state=0)

    encoder = TableEncoder(min_frequency=10)
    model = LogisticRegressionCV(scoring="neg_log_loss", use_legacy_attributes=False)
    pipeline = make_pipeline(encoder, model).fit(train, y_train)
    coefficients = pd.Series(model.coef_[0], encoder.get_feature_names_out())
    print(f"{train.shape[1]} columns became {len(coefficients)}")
    print(f"Cross-validation chose C = {model.C_:.3g}")
    for name, value in coefficients.nlargest(3).items():
        print(f"{name} adds {value:.1f} to the log odds of {model.classes_[1]}")

    statrs_py.save(pipeline, "adult.npz")
    loaded = statrs_py.load("adult.npz")
    accuracy = np.mean(loaded.predict(test) == y_test)
    print(f"The saved pipeline is right on {accuracy:.1%} of the test rows")
    print("For one raw row it predicts", loaded.predict(test[:1])[0])
