"""The sizes past which input is refused or pooled."""

MAX_COLUMNS = 5_000
MAX_LEVELS = 1_000
MAX_ARMS = 100
# Numbers and flags count once, a category once per level.
MAX_FEATURES = 20_000
# The fewest rows, or clusters, that a saved model may name or describe.
MIN_GROUP = 5
