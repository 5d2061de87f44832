"""An SVM trained straight on strings tells Python code from English, line by line."""

import inspect
import statistics
import textwrap
from pydoc_data.topics import topics

from sklearn.model_selection import GridSearchCV, train_test_split

from statrs_py.kernels import SpectrumKernel
from statrs_py.svm import SVC

prose = textwrap.wrap(" ".join(topics[name] for name in ("objects", "execmodel", "types")), 40)
code = [line.strip() for line in inspect.getsource(statistics).splitlines() if " = " in line]
lines, labels = prose + code, ["English"] * len(prose) + ["Python"] * len(code)
train, test, train_labels, test_labels = train_test_split(lines, labels, random_state=0)

search = GridSearchCV(SVC(kernel=SpectrumKernel(3), C=10), {"kernel__length": [1, 2, 3, 4]})
search.fit(train, train_labels)
print(f"Best: {search.best_params_}, {search.score(test, test_labels):.0%} of unseen lines right")
for line in ("total = sum(values) / len(values)", "the total of the values over their number"):
    print(f"{search.predict([line])[0]}: {line}")
