"""The most that one job may have. Past these, it is refused with the setting to change."""

MAX_MAPS = 50_000
MAX_REDUCERS = 10_000
MAX_STEPS = 100
MAX_INPUT_FILES = 1_000_000
MAX_COUNTERS = 1_000
MAX_RECORD_BYTES = 256 * 2**20
