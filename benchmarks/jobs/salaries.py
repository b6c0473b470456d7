def mapper(offset, line):
    _, org, salary = line.split(",")
    yield org, (int(salary), 1)


def combiner(org, subtotals):
    total = people = 0
    for salaries, count in subtotals:
        total += salaries
        people += count
    yield org, (total, people)


def reducer(org, subtotals):
    for _, (total, people) in combiner(org, subtotals):
        yield org, total / people
