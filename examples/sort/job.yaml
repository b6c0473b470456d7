# Lines in order. The parts, one after the other, are one sorted whole.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: sort}
spec:
  input:
    inline: |
      pear
      apple
      quince
      fig
      cherry
      apple
      mango
  output: {path: s3://data/sort/, totalOrder: true, overwrite: true}
  reducers: 3
  code:
    inline: |
      def mapper(offset, line):
          yield line, None
