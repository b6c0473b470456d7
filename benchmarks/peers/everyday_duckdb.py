"""python everyday_duckdb.py JOB INPUT OUTPUT"""

import sys
from pathlib import Path

import duckdb

job, source, output = sys.argv[1:]
FILES = f"'{source}/*'"
PLAIN = "delim = '\t', quote = '', escape = '', header = false, auto_detect = false"
LINES = f"read_csv({FILES}, columns = {{line: 'text'}}, {PLAIN})"


def events(**columns):
    return f"read_json({FILES}, format = 'newline_delimited', columns = {columns})"


VISITS = events(
    type="text",
    user="struct(geo struct(country text))",
    device="struct(os text)",
    duration_ms="int",
)
ORDERS = events(type="text", order="struct(items struct(sku text, price double, quantity int)[])")
USERS = events(page="text", user="struct(id text)")
QUERIES = {
    "log_regex": rf"""
        select m.method, m.status, count(*), coalesce(sum(try_cast(m.size as bigint)), 0) from (
            select regexp_extract(
                line, '^\S+ \S+ \S+ \[[^\]]+\] "([A-Z]+) \S+ [^"]*" (\d{{3}}) (\d+|-)',
                ['method', 'status', 'size']) m
            from {LINES}
        ) where m.method != '' group by all
    """,
    "log_split": f"""
        select split_part(fields[7], '?', 1) page, count(*)
        from (select string_split(line, ' ') fields from {LINES})
        where len(fields) >= 10 and fields[9] = '200'
            and not (page like '%.css' or page like '%.js' or page like '%.png')
        group by all
    """,
    "log_strptime": f"""
        select strftime(started, '%Y-%m-%d %H:00'), n from (
            select date_trunc('hour', try_strptime(
                line[instr(line, '[') + 1 : instr(line, ']') - 7], '%d/%b/%Y:%H:%M:%S')) started,
                count(*) n
            from {LINES} where contains(line, ']') group by all
        ) where started is not null
    """,
    "events_jsonl": f"""
        select coalesce(e.user.geo.country, '??'), lower(coalesce(device.os, 'unknown')),
            sum(coalesce(duration_ms, 0) / 1000)
        from {VISITS} e
        where type in ('view', 'click') group by all
    """,
    "events_loads": f"""
        select item.sku, sum(item.price * coalesce(item.quantity, 1)) from (
            select unnest(e.order.items) item from {ORDERS} e where type = 'purchase'
        ) group by all
    """,
    "wide_csv": f"""
        select region, strftime(month, '%Y-%m'), revenue from (
            select region, date_trunc('month', day) as month, sum(quantity * price) revenue
            from read_csv({FILES}) where status != 'cancelled' group by all
        )
    """,
    "wide_parquet": f"""
        select store, avg(quantity * price * (1 - coalesce(discount, 0)))
        from read_parquet({FILES}) group by all
    """,
    "prose_words": rf"""
        select word, count(*)
        from (select unnest(regexp_extract_all(lower(line), '[\pL\pN_]+')) word from {LINES})
        where length(word) > 2 and word not in ('the', 'and', 'der', 'und', 'les', 'что')
        group by all
    """,
    "distinct_users": f"""
        select page, count(distinct e.user.id) from {USERS} e
        where e.user.id is not null group by all
    """,
    "deduplicate": f"""
        select min(number), arg_min(body, number)
        from read_csv({FILES}, columns = {{number: 'bigint', body: 'text'}}, {PLAIN})
        group by md5_number(trim(regexp_replace(lower(body), '  +', ' ', 'g')))
    """,
    "join_orders": f"""
        select customer_id, email, n, spent from read_csv('{source}/customers-*') join (
            select customer_id, count(*) n, sum(amount) spent
            from read_csv('{source}/orders-*') group by all
        ) using (customer_id)
    """,
    "campaigns": f"""
        select split_part(referrer, '/', 3), coalesce(nullif(url_decode(replace(
            regexp_extract(referrer, '[?&]utm_campaign=([^&#]*)', 1), '+', ' ')), ''), 'none'),
            count(*)
        from (select split_part(line, '"', 4) referrer from {LINES})
        where referrer not in ('', '-') group by all
    """,
    "stateful_networks": rf"""
        select regexp_replace(address, '\d+$', '0/24'), sum(n)
        from (select split_part(line, ' ', 1) address, count(*) n from {LINES} group by all)
        group by all
    """,
}

Path(output).mkdir()
settings = {"threads": 2, "autoinstall_known_extensions": False, "preserve_insertion_order": False}
duckdb.connect(config=settings).execute(
    f"copy ({QUERIES[job]}) to '{output}/part-0' (header false, delimiter '\t', quote '')"
)
