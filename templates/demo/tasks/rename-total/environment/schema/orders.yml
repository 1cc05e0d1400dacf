fields: [id, total]
