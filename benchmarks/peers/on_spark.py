"""python on_spark.py rdd|sql JOB INPUT OUTPUT"""

import sys
from operator import add

from spark_context import start

form, job, source, output = sys.argv[1:]
spark = start(job)


def salary(line):
    _, org, amount = line.split(",")
    return org, (int(amount), 1)


def click(line):
    user, time, _ = line.split("\t")
    return user, int(time)


def count_sessions(times):
    sessions = last = 0
    for time in sorted(times):
        if time - last > 1800:
            sessions += 1
        last = time
    return sessions


def with_rdds(lines):
    if job == "wordcount":
        return lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add, 2)
    if job == "salaries":
        subtotals = lines.map(salary).reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1]), 2)
        return subtotals.mapValues(lambda subtotal: subtotal[0] / subtotal[1])
    if job == "sessions":
        return lines.map(click).groupByKey(2).mapValues(count_sessions)
    return lines.map(lambda line: (line[:10], line[11:])).sortByKey(numPartitions=2)


def with_sql():
    from pyspark.sql import SparkSession, functions

    read = SparkSession(spark).read
    if job == "wordcount":
        words = read.text(source).select(functions.explode(functions.split("value", " ")))
        words.groupBy("col").count().write.csv(output, sep="\t")
    elif job == "salaries":
        rows = read.csv(source, "name string, org string, salary long")
        rows.groupBy("org").avg("salary").write.csv(output, sep="\t")
    else:
        read.text(source).orderBy("value").write.text(output)


if form == "sql":
    with_sql()
else:
    with_rdds(spark.textFile(source)).map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(
        output
    )
