"""From files to records, and from pairs to files.

In: `listing` finds the files, `splits` cuts them, `reading` gives a split's blocks of records.
Out: `writing` makes a task's part, and `settling` checks all the parts for the commit.
"""
