# The ten commonest words, in two steps.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: top-ten}
spec:
  input: {paths: [../inverted-index/pages/]}
  output: {path: s3://data/top-ten/, overwrite: true}
  reducers: 2
  code: {path: job.py}
