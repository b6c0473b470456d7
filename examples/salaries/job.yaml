# The average salary in each department, from lines of name, org and salary.
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: salaries}
spec:
  input:
    inline: |
      employee-1,engineering,120000
      employee-2,sales,70000
      employee-3,engineering,100000
      employee-4,support,55000
      employee-5,sales,81000
      employee-6,engineering,95000
  output: {path: s3://data/salaries/, overwrite: true}
  reducers: 2
  code:
    inline: |
      def mapper(offset, line):
          name, org, salary = line.split(",")
          yield org, (int(salary), 1)

      def partition_key(org):
          return org

      # A mean of means would be wrong, so sums and counts travel instead.
      def combiner(org, subtotals):
          total = people = 0
          for salaries, count in subtotals:
              total += salaries
              people += count
          yield org, (total, people)

      def reducer(org, subtotals):
          for _, (total, people) in combiner(org, subtotals):
              yield org, total / people
