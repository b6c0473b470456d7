def mapper(offset, line):
    yield line[:10], line[11:]
