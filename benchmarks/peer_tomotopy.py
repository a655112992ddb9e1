"""One run of tomotopy with MALLET's fixed priors: TOKENS.txt TOPICS ITERATIONS"""

import sys
from pathlib import Path

import tomotopy

topics, iterations = map(int, sys.argv[2:])
model = tomotopy.LDAModel(k=topics, alpha=5 / topics, eta=0.01, seed=1)
model.optim_interval = 0
for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines():
    model.add_doc(line.split()[2:])
model.train(iterations, workers=2)
print(model.ll_per_word)
