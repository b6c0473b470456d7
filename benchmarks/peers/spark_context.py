"""This sets Spark up for two cores."""

from pyspark import SparkConf, SparkContext

SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.python.worker.memory": "2g",
    "spark.sql.shuffle.partitions": "2",
    "spark.hadoop.fs.local.block.size": str(128 * 2**20),
}


def start(name):
    return SparkContext("local[2]", name, conf=SparkConf().setAll(SETTINGS.items()))
