# Bytes served for each status code: a streaming job, with a side file.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: awk}
spec:
  input: {paths: [access.log]}
  output: {path: s3://data/awk/, overwrite: true}
  streaming:
    mapper: awk '{ print $3 "\t" $4 }'
    combiner: awk -f sum.awk
    reducer: awk -f sum.awk
    files: [sum.awk]
