"""RNNLogic: a generator proposes chain rules, a predictor weighs them, and EM improves both.

What is exported here needs no PyTorch. `pecten.rules.train_rnnlogic` runs the whole method with an LSTM.
"""

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.rnnlogic.em import EM, Coverage, Generator, TableGenerator
from pecten.rules.rnnlogic.predictor import LinearContribution
