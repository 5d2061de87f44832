import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import statrs_py
from statrs_py._base.saving.archive import write_archive
from statrs_py.preprocessing import TableEncoder
from statrs_py.svm import SVC
from tests.models import WORDS, X, Y, answers

FRAME = pd.DataFrame({"size": np.where(Y, X[:, 0], np.nan), "word": WORDS, "big": X[:, 1] > 2})


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        statrs_py.save(model, tmp_path / "model")
        return statrs_py.load(tmp_path / "model")

    return reload


@pytest.mark.parametrize("container", ["default", "pandas", "polars"])
def test_a_nested_pipeline_keeps_its_steps_and_its_output(container, reloaded):
    encoder = TableEncoder(drop={"big": True}, min_frequency=3, dtype=np.float32)
    inner = Pipeline([("nothing", None), ("encode", encoder)])
    pipeline = Pipeline([("prepare", inner), ("skip", "passthrough"), ("model", SVC())])
    unfitted = reloaded(pipeline.set_output(transform=container))
    twin = reloaded(pipeline.fit(FRAME, Y))
    assert repr(twin) == repr(unfitted) == repr(pipeline)
    assert type(twin[0].transform(FRAME)) is type(pipeline[0].transform(FRAME))
    for other in (twin, unfitted.fit(FRAME, Y)):
        np.testing.assert_equal(answers(other, FRAME), answers(pipeline, FRAME))
        np.testing.assert_equal(other[0].get_feature_names_out(), encoder.get_feature_names_out())


def test_the_settings_are_kept_but_not_the_cache(reloaded, tmp_path):
    twin = reloaded(make_pipeline(SVC(), memory=str(tmp_path), verbose=True))
    assert (twin.memory, twin.verbose) == (None, True)


class OwnPipeline(Pipeline):
    pass


class OwnSVC(SVC):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            make_pipeline(StandardScaler(), SVC()),
            r"\['standardscaler'\]: .* StandardScaler from sk",
        ),
        (make_pipeline(make_pipeline(OwnSVC())), r"Pipeline\['pipeline'\]\['ownsvc'\]: .* OwnSVC"),
        (make_pipeline(SVC(kernel=np.dot)), r"Pipeline\['svc'\]\.kernel: it is a function"),
        (OwnPipeline([("model", SVC())]), "got a OwnPipeline"),
        (GridSearchCV(make_pipeline(SVC()), {}), "best_estimator_"),
    ],
)
def test_what_is_not_ours_is_named(model, message, tmp_path):
    with pytest.raises(TypeError, match=message):
        statrs_py.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "steps",
    [
        [["a", {"object": ["sklearn.preprocessing.FunctionTransformer", {}]}]],
        [["a", "print"]],
        [["a", 1]],
        [[1, None]],
        [["a"]],
        None,
    ],
)
def test_a_file_with_another_kind_of_step_is_refused(steps, tmp_path):
    write_archive(tmp_path / "model", {"pipeline": [steps, None, False]}, [])
    with pytest.raises(ValueError, match="cannot load"):
        statrs_py.load(tmp_path / "model")
