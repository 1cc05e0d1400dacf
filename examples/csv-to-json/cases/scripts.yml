- id: japanese-headers
  name: Japanese headers
  description: Give one object for each row. 品名 becomes `name`, and 数量 becomes `count`.
  tags: [scripts]
  csv_sample: |
    品名,数量
    りんご,3
  csv_full: |
    品名,数量
    りんご,3
    緑茶,12
    コーヒー,1
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"name": {"type": "string"}, "count": {"type": "integer"}}}}
  expected_json_out:
    - {"name": "りんご", "count": 3}
    - {"name": "緑茶", "count": 12}
    - {"name": "コーヒー", "count": 1}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{"name": row["品名"], "count": int(row["数量"])} for row in rows]
        return {"result": json.dumps(out)}

- id: mixed-scripts
  name: Several scripts
  description: Give one object for each row, with the text unchanged.
  tags: [scripts]
  csv_sample: |
    language,greeting
    Greek,Γειά σου
  csv_full: |
    language,greeting
    Greek,Γειά σου
    Russian,"Привет, мир"
    Hindi,नमस्ते
    Emoji,👋🏽
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"language": {"type": "string"}, "greeting": {"type": "string"}}}}
  expected_json_out:
    - {"language": "Greek", "greeting": "Γειά σου"}
    - {"language": "Russian", "greeting": "Привет, мир"}
    - {"language": "Hindi", "greeting": "नमस्ते"}
    - {"language": "Emoji", "greeting": "👋🏽"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = rows
        return {"result": json.dumps(out)}

- id: arabic-digits
  name: Arabic-Indic digits
  description: Give one object for each row. Pages are written in Arabic-Indic digits.
  tags: [scripts]
  csv_sample: |
    book,pages
    كتاب,١٢٠
  csv_full: |
    book,pages
    كتاب,١٢٠
    دفتر,٤٨
    مجلة,٩
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"book": {"type": "string"}, "pages": {"type": "integer"}}}}
  expected_json_out:
    - {"book": "كتاب", "pages": 120}
    - {"book": "دفتر", "pages": 48}
    - {"book": "مجلة", "pages": 9}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{**row, "pages": int(row["pages"])} for row in rows]
        return {"result": json.dumps(out)}
