# For each word, the files that it occurs in.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: inverted-index}
spec:
  input: {paths: [pages/]}
  output: {path: s3://data/inverted-index/, overwrite: true}
  code: {path: job.py}
