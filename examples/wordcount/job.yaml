# How often each word occurs.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: wordcount}
spec:
  input:
    inline: |
      the quick brown fox
      jumps over the lazy dog
      the dog sleeps
  output: {path: s3://data/wordcount/, overwrite: true}
  reducers: 2
  code:
    inline: |
      def mapper(offset, line):
          for word in line.split():
              yield word, 1

      def reducer(word, counts):
          yield word, sum(counts)

      combiner = reducer
