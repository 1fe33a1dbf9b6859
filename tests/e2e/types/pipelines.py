"""Models of scikit-learn, LightGBM and XGBoost, as their own converters write them."""

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(240, 6)).astype(np.float32)
GAPS = np.where(RANDOM.random(ROWS.shape) < 0.15, np.nan, ROWS)
AMOUNTS = ROWS @ np.arange(6) + np.sin(3 * ROWS[:, 0])
TWO = (AMOUNTS > 0).astype(int)
THREE = np.digitize(AMOUNTS, [-3, 3])
NAMES = np.array(["low", "middle", "high"])[THREE]
WORDS = "the a Good bad film plot was not very dull fine café I it, actors. x".split()
TEXTS = np.array([" ".join(RANDOM.choice(WORDS, RANDOM.integers(1, 14))) for _ in ROWS], object)
TABLE = pd.DataFrame(
    {
        "age": GAPS[:, 0],
        "rooms": RANDOM.integers(1, 5, len(ROWS)),
        "city": pd.Series(RANDOM.choice(["Oslo", "São Paulo", "Pune"], len(ROWS)), dtype=object),
    }
)
FEW = {"n_estimators": 12}


def sklearn(*steps, x=ROWS, y=THREE):
    model = make_pipeline(*steps) if len(steps) > 1 else steps[0]
    return lambda: (to_onnx(model.fit(x, y), x[:1]), x)


def boosted(model, y, x=GAPS):
    is_lightgbm = isinstance(model, lightgbm.LGBMModel)
    convert = onnxmltools.convert_lightgbm if is_lightgbm else onnxmltools.convert_xgboost
    types = [("x", FloatTensorType([None, x.shape[1]]))]
    return lambda: (convert(model.fit(x, y), initial_types=types), x)


def by_columns(encoder):
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    return compose.make_column_transformer((numbers, ["age"]), (encoder, ["rooms", "city"]))


# Each builds a model, and returns it with the rows that it takes.
PIPELINES = {
    "logistic": sklearn(preprocessing.StandardScaler(), linear_model.LogisticRegression(), y=NAMES),
    "logistic_of_two": sklearn(linear_model.LogisticRegression(), y=TWO),
    "ridge": sklearn(preprocessing.MinMaxScaler(), linear_model.Ridge(), y=AMOUNTS),
    "ridge_in_fp64": sklearn(linear_model.Ridge(), x=ROWS.astype(float), y=AMOUNTS),
    "sgd": sklearn(preprocessing.Normalizer(), linear_model.SGDClassifier(loss="log_loss")),
    "linear_svc": sklearn(svm.LinearSVC()),
    "svc": sklearn(svm.SVC()),
    "svc_of_two": sklearn(svm.SVC(kernel="poly"), y=TWO),
    "svc_with_probabilities": sklearn(svm.SVC(probability=True), y=NAMES),
    "svr": sklearn(svm.SVR(kernel="sigmoid"), y=AMOUNTS),
    "one_class_svm": sklearn(svm.OneClassSVM(), y=None),
    "tree": sklearn(preprocessing.Binarizer(), tree.DecisionTreeClassifier(), y=NAMES),
    "forest": sklearn(impute.SimpleImputer(), ensemble.RandomForestClassifier(**FEW), x=GAPS),
    "forest_of_two": sklearn(ensemble.RandomForestClassifier(n_estimators=13), y=TWO),
    "extra_trees": sklearn(ensemble.ExtraTreesRegressor(**FEW), y=AMOUNTS),
    "boosting": sklearn(ensemble.GradientBoostingClassifier(**FEW)),
    "boosting_of_two": sklearn(ensemble.GradientBoostingClassifier(**FEW), y=TWO),
    "ada_boost": sklearn(ensemble.AdaBoostClassifier(**FEW)),
    "isolation_forest": lambda: (
        to_onnx(
            ensemble.IsolationForest(n_estimators=3).fit(ROWS),
            ROWS[:1],
            target_opset={"": 18, "ai.onnx.ml": 3},
        ),
        ROWS,
    ),
    "calibrated": sklearn(calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2)),
    "neighbours": sklearn(feature_selection.SelectKBest(k=4), neighbors.KNeighborsClassifier()),
    "k_means": sklearn(decomposition.PCA(3), cluster.KMeans(3), y=None),
    "mlp": sklearn(preprocessing.PolynomialFeatures(), neural_network.MLPClassifier(8, max_iter=5)),
    "one_hot_table": sklearn(
        by_columns(preprocessing.OneHotEncoder(handle_unknown="ignore")),
        linear_model.LogisticRegression(),
        x=TABLE,
    ),
    "ordinal_table": sklearn(
        by_columns(preprocessing.OrdinalEncoder()),
        ensemble.RandomForestRegressor(**FEW),
        x=TABLE,
        y=AMOUNTS,
    ),
    "tf_idf": sklearn(
        text.TfidfVectorizer(ngram_range=(1, 2)),
        linear_model.LogisticRegression(),
        x=TEXTS,
        y=NAMES,
    ),
    "counts": sklearn(
        text.CountVectorizer(stop_words=["the"]), naive_bayes.MultinomialNB(), x=TEXTS
    ),
    "lightgbm": boosted(lightgbm.LGBMClassifier(**FEW, verbose=-1), THREE),
    "lightgbm_of_two": boosted(lightgbm.LGBMClassifier(**FEW, verbose=-1), TWO),
    "lightgbm_amounts": boosted(lightgbm.LGBMRegressor(**FEW, verbose=-1), AMOUNTS),
    "xgboost": boosted(xgboost.XGBClassifier(**FEW), THREE),
    "xgboost_of_two": boosted(xgboost.XGBClassifier(**FEW), TWO),
    "xgboost_amounts": boosted(xgboost.XGBRegressor(**FEW), AMOUNTS),
}


def feed_for(model, x):
    """A table has an input for each column."""
    if isinstance(x, pd.DataFrame):
        return {name: x[[name]].to_numpy() for name in x}
    (port,) = model.graph.input
    return {port.name: x.reshape(len(x), *[-1] * (len(port.type.tensor_type.shape.dim) - 1))}
