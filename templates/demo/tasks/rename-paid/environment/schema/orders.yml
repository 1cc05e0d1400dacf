fields: [id, paid]
