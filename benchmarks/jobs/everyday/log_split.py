"""Count the successful views of each page, by splitting lines."""


def mapper(offset, line):
    fields = line.split()
    if len(fields) < 10 or fields[8] != "200":
        return
    page = fields[6].split("?")[0]
    if not page.endswith((".css", ".js", ".png")):
        yield page, 1


def reducer(page, counts):
    yield page, sum(counts)


combiner = reducer
