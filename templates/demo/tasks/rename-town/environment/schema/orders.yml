fields: [id, town]
