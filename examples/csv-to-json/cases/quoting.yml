- id: quoted-commas
  name: Commas inside quotes
  description: Give one object for each row.
  tags: [quoting]
  csv_sample: |
    firm,address
    Northmill,"12 Quay Road, Hull"
  csv_full: |
    firm,address
    Northmill,"12 Quay Road, Hull"
    "Salt, Rope and Co",3 Pier Lane
    Oakum,"Unit 4, Dock 2, Leith"
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"firm": {"type": "string"}, "address": {"type": "string"}}}}
  expected_json_out:
    - {"firm": "Northmill", "address": "12 Quay Road, Hull"}
    - {"firm": "Salt, Rope and Co", "address": "3 Pier Lane"}
    - {"firm": "Oakum", "address": "Unit 4, Dock 2, Leith"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = rows
        return {"result": json.dumps(out)}

- id: doubled-quotes
  name: Quotes inside quotes
  description: Give one object for each row.
  tags: [quoting]
  csv_sample: |
    part,label
    p1,plain
  csv_full: |
    part,label
    p1,plain
    p2,"3"" nail"
    p3,"the ""best"" one"
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"part": {"type": "string"}, "label": {"type": "string"}}}}
  expected_json_out:
    - {"part": "p1", "label": "plain"}
    - {"part": "p2", "label": "3\" nail"}
    - {"part": "p3", "label": "the \"best\" one"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = rows
        return {"result": json.dumps(out)}

- id: line-breaks
  name: Line breaks inside quotes
  description: Give one object for each row. A note may span lines.
  tags: [quoting]
  csv_sample: |
    ref,note
    r1,short
  csv_full: |
    ref,note
    r1,short
    r2,"first line
    second line"
    r3,last
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"ref": {"type": "string"}, "note": {"type": "string"}}}}
  expected_json_out:
    - {"ref": "r1", "note": "short"}
    - {"ref": "r2", "note": "first line\nsecond line"}
    - {"ref": "r3", "note": "last"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = rows
        return {"result": json.dumps(out)}

- id: semicolons
  name: Semicolons and decimal commas
  description: Give one object for each row. Cells are parted by semicolons, and prices have a decimal comma.
  tags: [quoting]
  csv_sample: |
    ware;preis
    Brot;2,40
  csv_full: |
    ware;preis
    Brot;2,40
    Milch;0,99
    Tee;12
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"ware": {"type": "string"}, "preis": {"type": "number"}}}}
  expected_json_out:
    - {"ware": "Brot", "preis": 2.4}
    - {"ware": "Milch", "preis": 0.99}
    - {"ware": "Tee", "preis": 12}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"]), delimiter=";"))
        out = [{"ware": row["ware"], "preis": float(row["preis"].replace(",", "."))} for row in rows]
        return {"result": json.dumps(out)}

- id: padded-cells
  name: Spaces around cells
  description: Give one object for each row, with no spaces around keys or values.
  tags: [quoting]
  csv_sample: |
    animal , sound
    cow ,  moo
  csv_full: |
    animal , sound
    cow ,  moo
      owl,hoot
    sea lion , bark
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"animal": {"type": "string"}, "sound": {"type": "string"}}}}
  expected_json_out:
    - {"animal": "cow", "sound": "moo"}
    - {"animal": "owl", "sound": "hoot"}
    - {"animal": "sea lion", "sound": "bark"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{key.strip(): value.strip() for key, value in row.items()} for row in rows]
        return {"result": json.dumps(out)}
