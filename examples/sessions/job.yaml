# Each user's visits, from clicks in any order, by a secondary sort.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: sessions}
spec:
  input:
    paths: [clicks.csv]
    columns: [{name: user}, {name: time, type: int}, {name: page}]
  output:
    path: s3://data/sessions/
    format: csv
    columns: [{name: user}, {name: entry}, {name: start}, {name: end}, {name: clicks}]
    overwrite: true
  reducers: 2
  code:
    path: job.py
    params: {gap: "1800"}
