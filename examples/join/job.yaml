# Orders from Parquet, joined with their customers from CSV.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: join}
spec:
  input: {paths: [customers.csv, orders.parquet]}
  output: {path: s3://data/join/, format: jsonl, overwrite: true}
  code: {path: job.py}
