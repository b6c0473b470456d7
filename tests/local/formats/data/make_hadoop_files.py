"""Write the ORC, Avro and SequenceFile fixtures with the Java libraries that PySpark brings.

Run this with a Python that has PySpark. The tests only read the files.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

HERE = Path(__file__).parent
spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
java = spark._jvm
hadoop, avro = java.org.apache.hadoop, java.org.apache.avro


def orc(name, query, zone="UTC", **options):
    # The writer stores times as the clocks of Java's zone show them.
    java.java.util.TimeZone.setDefault(java.java.util.TimeZone.getTimeZone(zone))
    spark.conf.set("spark.sql.session.timeZone", zone)
    with TemporaryDirectory() as folder:
        spark.sql(query).coalesce(1).write.options(**options).orc(folder, mode="overwrite")
        shutil.copy(next(Path(folder).glob("*.orc")), HERE / "orc" / f"{name}.orc")


def sequence_file(name, pairs, compression="NONE", codec="Default"):
    settings = hadoop.conf.Configuration()
    settings.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem")
    settings.set("fs.file.impl.disable.cache", "true")
    path, codec = (
        HERE / "sequencefile" / f"{name}.seq",
        f"org.apache.hadoop.io.compress.{codec}Codec",
    )
    # Hadoop's Zstandard needs a native library, so Aircompressor's stands in under its name.
    used = "io.airlift.compress.zstd.ZstdCodec" if "ZStandard" in codec else codec
    writer = hadoop.io.SequenceFile.createWriter(
        hadoop.fs.FileSystem.get(settings),
        settings,
        hadoop.fs.Path(str(path)),
        *(each.getClass() for each in pairs[0]),
        hadoop.io.SequenceFile.CompressionType.valueOf(compression),
        hadoop.util.ReflectionUtils.newInstance(settings.getClassByName(used), settings),
    )
    for number, pair in enumerate(pairs, 1):
        writer.append(*pair)
        if number % 7 == 0:
            writer.sync()
    writer.close()
    old, new = (bytes([len(each)]) + each.encode() for each in (used, codec))
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def avro_file(codec):
    fields = [{"name": "n", "type": "int"}, {"name": "word", "type": ["string", "null"]}]
    schema = avro.Schema.Parser().parse(
        json.dumps({"type": "record", "name": "r", "fields": fields})
    )
    writer = avro.file.DataFileWriter(avro.generic.GenericDatumWriter(schema))
    writer.setCodec(avro.file.CodecFactory.fromString(codec))
    writer.create(schema, java.java.io.File(str(HERE / "avro" / f"{codec}.avro")))
    for number in range(30):
        record = avro.generic.GenericData.Record(schema)
        record.put("n", number)
        record.put("word", "é" * number or None)
        writer.append(record)
        if number % 7 == 6:
            writer.sync()
    writer.close()


for kind in ("orc", "avro", "sequencefile"):
    (HERE / kind).mkdir(exist_ok=True)

TYPES = """select 1Y tiny, 2 int, 1.5F float, 12.34 decimal, 'é' string, x'00ff' binary,
    date'2024-02-29' date, array(1, null) list, map('a', 1) map, named_struct('a', 1) struct"""
TIMES = """select n, timestamp(t) time, cast(t as timestamp_ntz) local,
    named_struct('all', array(timestamp(t)), 'by', map('k', timestamp(t))) nested from values
    (0, '2024-07-01 12:00:00.123456'), (1, '2024-01-01 12:00:00'), (2, '1969-12-30 23:59:58.5'),
    (3, null), (4, '9999-12-31 23:59:59.999999'), (5, '0001-01-01 00:00:00') as rows(n, t)"""
for codec in ("none", "zlib", "snappy", "lz4", "zstd", "lzo"):
    orc(codec, TYPES, compression=codec)

orc("sentinels", TIMES)
orc("sentinels_los_angeles", TIMES, "America/Los_Angeles")
orc("old_dates", "select date'0001-01-01' first, date'1500-06-15' old, date'9999-12-31' last")

for codec in ("null", "deflate", "snappy", "bzip2", "xz", "zstandard"):
    avro_file(codec)

io = hadoop.io
words = [(io.IntWritable(n), io.Text("é" * 3 * n)) for n in range(30)]
sequence_file("none", words)
for codec in ("Default", "Gzip", "BZip2", "Snappy", "Lz4", "ZStandard"):
    for compression in ("RECORD", "BLOCK"):
        sequence_file(f"{compression}_{codec}".lower(), words, compression, codec)
NUMBERS = [0, -1, 127, 128, -112, -113, 2**31 - 1, -(2**31)]
sequence_file("vint_vlong", [(io.VIntWritable(n), io.VLongWritable(n << 32)) for n in NUMBERS])
sequence_file("long_bytes", [(io.LongWritable(-(2**63)), io.BytesWritable(b"\0\xff"))])
sequence_file("float_double", [(io.FloatWritable(1.5), io.DoubleWritable(0.1))])
sequence_file("null_boolean", [(io.NullWritable.get(), io.BooleanWritable(True))])
sequence_file("text_null", [(io.Text("a"), io.NullWritable.get())], "RECORD", "Snappy")
sequence_file("text_map", [(io.Text("a"), io.MapWritable())])
# Python cannot pass Java a byte or a short, so these read their values from bytes.
small = io.ByteWritable(), io.ShortWritable()
for each in small:
    each.readFields(java.java.io.DataInputStream(java.java.io.ByteArrayInputStream(b"\xfe\x01")))
sequence_file("byte_short", [small])
