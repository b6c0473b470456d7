# The lines that match a pattern. With no reducers there is no shuffle, and lines keep their order.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: grep}
spec:
  input:
    inline: |
      09:00:01 INFO started
      09:00:07 ERROR disk is full
      09:00:09 INFO retrying
      09:00:12 ERROR gave up
  output: {path: s3://data/grep/, overwrite: true}
  reducers: 0
  code:
    params: {pattern: ERROR}
    inline: |
      import re
      from kubereduce import context

      pattern = re.compile(context.params["pattern"])

      def mapper(offset, line):
          if pattern.search(line):
              yield line, None
