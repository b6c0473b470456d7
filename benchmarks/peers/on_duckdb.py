"""python on_duckdb.py JOB INPUT OUTPUT"""

import sys
from pathlib import Path

import duckdb

QUERIES = {
    "wordcount": """
        select word, count(*) from (
            select unnest(string_split(line, ' ')) word
            from read_csv($source, columns = {line: 'text'},
                delim = '|', quote = '', auto_detect = false)
        ) group by word
    """,
    "salaries": """
        select org, avg(salary)
        from read_csv($source, columns = {name: 'text', org: 'text', salary: 'bigint'},
            auto_detect = false)
        group by org
    """,
    "sort": """
        from read_csv($source, columns = {key: 'text', rest: 'text'},
            delim = '\t', quote = '', auto_detect = false)
        order by key
    """,
}

job, source, output = sys.argv[1:]
Path(output).mkdir()
database = duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})
statement = f"copy ({QUERIES[job]}) to $part (header false, delimiter '\t')"
database.execute(statement, {"source": source, "part": f"{output}/part-0"})
