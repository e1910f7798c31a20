"""The layout of the machine's code and state. Both are arrays of words."""

START, EXPAND, PROBE, COMPUTE, TEXT, FILL, INSERT, HOST, RETURN, ADVANCE, JUMP, HALT = range(12)

# Every instruction starts with these. FRAME is the place of the START or EXPAND whose rows it works on.
OP, SIZE, FRAME, ARGS = range(4)
# START and EXPAND: the frame's row count and mask, then how far the parent frame has been read.
ROWS, ALIVE, POSITION, PROGRESS = range(ARGS, ARGS + 4)
START_NEXT = PROGRESS + 1
# EXPAND then has these, then (from, to) register pairs to carry over, then (column, register) pairs to load.
WALK, TABLE, INDEX, PART, LOW, HIGH, CARRIED, LOADED, PAIRS = range(PROGRESS + 1, PROGRESS + 10)
# Threads may divide a SHARED_SCAN among them. FEWEST has its rivals from the place LOW to the place HIGH.
SCAN, SHARED_SCAN, CHAIN, FEWEST, RANGE, INCLUSIVE_RANGE = range(6)
RIVAL_TABLE, RIVAL_INDEX, RIVAL_NEWEST, RIVAL_COLUMN, RIVAL_SIZE = range(5)
ALL_ROWS, OLD_ROWS, NEW_ROWS = range(3)
# What PROBE does with the row that it finds.
FIND, FIND_NODE, LACK, NEGATE, LACK_CERTAIN = range(5)
# What COMPUTE does with its result.
WRITE, MATCH, HOLD = range(3)

# Fields of the machine's state. WORK is what the current pipeline has done, and TOGETHER whether others share it.
PLACE, CHUNK, ROUNDS, LAST_ROUND, LAST_DERIVATION, WORK, WORTH_SHARING, TOGETHER, TEXT_KERNEL, TEXTS = range(10)
SUBJECT, NEEDED = range(10, 12)
STATE_SIZE = 12
# What the threads on one pipeline have in common: how many rows of its scan are taken, and a call to stop.
TAKEN, STOPPING = 0, 8
CREW_SIZE = 16
# The reasons for which the machine returns.
FINISHED, PAUSED, YIELDING, CALLING, SHARING, TABLE_FULL, INDEX_BEHIND, GRAPH_FULL, TEXTS_FULL = range(9)

SCRATCH_REGISTERS = 6
