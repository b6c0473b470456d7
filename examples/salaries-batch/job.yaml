# The average salary in each department, on whole columns of CSV and Parquet.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: salaries-batch}
spec:
  input:
    paths: [staff.csv, staff.parquet]
    columns: [{name: org}, {name: salary, type: int}]
  output:
    path: s3://data/salaries-batch/
    format: csv
    columns: [{name: org}, {name: average}]
    overwrite: true
  code: {path: job.py}
