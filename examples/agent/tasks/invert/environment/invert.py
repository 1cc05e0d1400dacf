def invert(table):
    return {value: key for key, value in table.iteritems()}
