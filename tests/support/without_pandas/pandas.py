"""This hides pandas from the processes that tests start, as a plain install and the image lack it.

Arrow would otherwise import it in each of them, which is a third of their start-up.
"""

raise ModuleNotFoundError("No module named 'pandas'", name="pandas")
