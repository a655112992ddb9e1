"""The Kihon paper's recipe written plainly, and its projections, with shap, scikit-learn and umap-learn.

The explainer has its usual 100 background rows and the fewest permutations that it allows. Folds use every core.
"""

import json
import sys
from pathlib import Path

import numpy as np


def curves(folder, pairs):
    import shap
    from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.naive_bayes import GaussianNB
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    points = np.load(Path(folder, "points.npy")).astype(float)
    bands, folds = np.digitize(points.sum(axis=1), [4, 7]), StratifiedKFold(10, shuffle=True, random_state=0)
    found = {"shap": [], "mcc": []}
    for low, high in [(0, 2), (0, 1), (1, 2)][: int(pairs)]:
        rows = np.isin(bands, (low, high))
        x, y = points[rows], bands[rows] == high
        for model in (
            RandomForestClassifier(random_state=0),
            GradientBoostingClassifier(random_state=0),
            SVC(),
            LogisticRegression(),
            DecisionTreeClassifier(random_state=0),
            GaussianNB(),
        ):
            model.fit(x, y)
            score = model.decision_function if isinstance(model, SVC) else lambda r, m=model: m.predict_proba(r)[:, 1]
            explainer = shap.PermutationExplainer(score, x, seed=0)
            values = explainer(shap.sample(x, 1000), max_evals=2 * x.shape[1] + 1, silent=True).values
            found["shap"].append(importance := np.abs(values).mean(axis=0).tolist())
            order = np.argsort(importance)[::-1]
            for size in range(2, x.shape[1] + 1):
                mccs = cross_val_score(model, x[:, order[:size]], y, cv=folds, scoring="matthews_corrcoef", n_jobs=-1)
                found["mcc"].append(mccs.mean())
    Path(folder, "peer.json").write_text(json.dumps(found))


def projections(folder):
    from sklearn.manifold import TSNE
    from umap import UMAP

    x = np.load(Path(folder, "patterns.npy"))
    np.savez(Path(folder, "peer.npz"), tsne=TSNE(random_state=0).fit_transform(x), umap=UMAP().fit_transform(x))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
