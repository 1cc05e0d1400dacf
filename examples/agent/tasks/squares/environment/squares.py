def squares(count):
    return [n * n for n in xrange(count)]
