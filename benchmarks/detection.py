"""Time n-gram selection beside scikit-learn's, and the detection study at the paper's size.

python benchmarks/detection.py FOLDER NOTES_FOLDER
"""

import argparse
import json
import re
import shutil
from pathlib import Path

from timing import GERAS, apart, run, show

BEST = 1000


def real_sentences(notes):
    import pandas as pd

    reports = pd.read_json(f"{notes}/mtsamples/notes.jsonl.gz", lines=True).text
    cases = pd.read_json(f"{notes}/codiesp_en/cases.jsonl.gz", lines=True).text
    return [
        s for text in [*reports, *cases] for s in re.split(r"(?<=\.)\s+", text) if s.isascii() and 20 < len(s) < 300
    ]


def make_notes(folder, notes):
    """100,000 notes of eight real sentences each, with labels that lean on a few words."""
    import numpy as np
    import pandas as pd

    random, sentences = np.random.default_rng(0), np.array(real_sentences(notes), object)
    texts = pd.Series(map(" ".join, random.choice(sentences, (100_000, 8))))
    label = random.random(len(texts)) < 0.15 + 0.2 * texts.str.contains("weakness|fracture")
    pd.DataFrame({"text": texts, "label": label}).to_parquet(f"{folder}/notes.parquet", row_group_size=2000)


def select_with_geras(folder):
    import numpy as np
    import pyarrow.parquet as pq

    from geras.features.ngrams import ngrams_of
    from geras.models.selection import anova_f, ranked

    notes = pq.read_table(f"{folder}/notes.parquet")
    rows = np.arange(len(notes))
    batches = ((rows[n : n + 2000], notes["text"][n : n + 2000].combine_chunks()) for n in rows[::2000])
    found = ngrams_of(batches, len(notes), 1, 2)
    best = ranked(scores := anova_f(found.matrix, notes["label"].to_numpy()), BEST)
    Path(folder, "geras.json").write_text(
        json.dumps([len(scores), dict(zip(found.names(best), scores[best], strict=True))])
    )


def select_with_scikit_learn(folder):
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.feature_selection import f_classif

    notes = pd.read_parquet(f"{folder}/notes.parquet")
    vectoriser = CountVectorizer(ngram_range=(1, 3), binary=True, token_pattern=r"[a-z]+(?:-[a-z]+)*")
    scores, _ = f_classif(vectoriser.fit_transform(notes.text), notes.label)
    best = (-scores).argsort()[: 2 * BEST]
    names = vectoriser.get_feature_names_out()[best]
    Path(folder, "peer.json").write_text(json.dumps([len(scores), dict(zip(names, scores[best], strict=True))]))


def at_the_papers_size(folder, notes):
    """1,304 simulated people. Real sentences add to their n-grams, and made-up tests to their variables."""
    import numpy as np
    import pandas as pd

    import geras

    geras.simulate_health_system(home := Path(folder), people=4000)
    random, sentences = np.random.default_rng(0), np.array(real_sentences(notes)[::6], object)
    tested = geras.score(home / "sarcopenia.csv", "ewgsop2").dropna(subset="ewgsop2")
    data = {
        name: pd.read_parquet(home / "data" / f"{name}.parquet") for name in ("people", "events", "notes", "coverage")
    }
    labels = tested[["person_id", "date"]].assign(label=tested.ewgsop2 > 0)
    labels = labels.merge(data["coverage"]).query("start.astype('str') < date and date < end.astype('str')")
    labels = labels[(pd.to_datetime(labels.date) - pd.to_datetime(labels.start)).dt.days > 730][:1304]
    tests = labels.sample(60_000, replace=True, random_state=0)
    more = {"code": [f"test {n}" for n in random.integers(0, 170, len(tests))], "value": random.normal(size=len(tests))}
    days = (pd.to_datetime(tests.date) - pd.Timedelta(days=30)).dt.date
    data["events"] = pd.concat(
        [data["events"], tests[["person_id"]].assign(date=days, system="lab", low=-1.5, high=1.5, **more)]
    )
    data["notes"]["text"] += [" " + " ".join(some) for some in random.choice(sentences, (len(data["notes"]), 2))]
    (home / "wide").mkdir(exist_ok=True)
    for name, table in data.items():
        table.to_parquet(home / "wide" / f"{name}.parquet")
    labels[["person_id", "date", "label"]].to_csv(home / "labels.csv", index=False)
    (home / "study.toml").write_text('study = "detection"\ndata = "wide"\nlabels = "labels.csv"\nmin_holders = 1\n')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("notes", type=Path, help="the folder that holds mtsamples and codiesp_en")
    options = parser.parse_args()
    (folder := options.folder).mkdir(parents=True, exist_ok=True)
    apart(make_notes, folder, options.notes)
    show("n-gram selection, geras", apart(select_with_geras, folder))
    show("n-gram selection, scikit-learn", apart(select_with_scikit_learn, folder))
    (count, ours), (their_count, theirs) = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("geras", "peer")
    )
    assert count == their_count
    assert all(
        abs(f - theirs[name]) < 1e-6 * f and abs(f - rank) < 1e-6 * f
        for (name, f), rank in zip(ours.items(), theirs.values(), strict=False)
    )
    print(f"Both found {count:,} n-grams, and the same first {BEST:,} with the same F.")

    apart(at_the_papers_size, folder / "study", options.notes)
    shutil.rmtree(results := folder / "study" / "results", ignore_errors=True)
    show("detection", run([GERAS, "run", folder / "study" / "study.toml", "-o", results]))
    found = json.loads((results / "results.json").read_text("utf-8"))
    print(found["people"], "people;", found["features"])


if __name__ == "__main__":
    main()
