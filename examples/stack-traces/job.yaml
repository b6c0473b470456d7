# A job with an input format of its own.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: stack-traces}
spec:
  input: {paths: [app.log]}
  output: {path: s3://data/stack-traces/, overwrite: true}
  code: {path: job.py}
