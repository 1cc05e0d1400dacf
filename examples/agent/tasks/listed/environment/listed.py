def listed(names):
    return [names] if isinstance(names, basestring) else list(names)
