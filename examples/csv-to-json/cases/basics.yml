- id: plain-rows
  name: Plain rows
  description: Give one object for each row.
  tags: [basics]
  csv_sample: |
    fruit,colour
    apple,red
  csv_full: |
    fruit,colour
    apple,red
    lime,green
    plum,purple
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"fruit": {"type": "string"}, "colour": {"type": "string"}}}}
  expected_json_out:
    - {"fruit": "apple", "colour": "red"}
    - {"fruit": "lime", "colour": "green"}
    - {"fruit": "plum", "colour": "purple"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = rows
        return {"result": json.dumps(out)}

- id: integers
  name: Integers
  description: Give one object for each row, with the stock as an integer.
  tags: [basics]
  csv_sample: |
    item,stock
    bolt,120
  csv_full: |
    item,stock
    bolt,120
    nut,0
    washer,-4
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"item": {"type": "string"}, "stock": {"type": "integer"}}}}
  expected_json_out:
    - {"item": "bolt", "stock": 120}
    - {"item": "nut", "stock": 0}
    - {"item": "washer", "stock": -4}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{"item": row["item"], "stock": int(row["stock"])} for row in rows]
        return {"result": json.dumps(out)}

- id: decimals
  name: Decimal numbers
  description: Give one object for each row, with the reading as a number.
  tags: [basics]
  csv_sample: |
    sensor,reading
    north,21.5
  csv_full: |
    sensor,reading
    north,21.5
    south,-0.25
    east,1e3
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"sensor": {"type": "string"}, "reading": {"type": "number"}}}}
  expected_json_out:
    - {"sensor": "north", "reading": 21.5}
    - {"sensor": "south", "reading": -0.25}
    - {"sensor": "east", "reading": 1000}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{"sensor": row["sensor"], "reading": float(row["reading"])} for row in rows]
        return {"result": json.dumps(out)}

- id: booleans
  name: Yes and no
  description: Give one object for each row. `open` is yes or no, in any letter case.
  tags: [basics]
  csv_sample: |
    shop,open
    bakery,yes
    florist,no
  csv_full: |
    shop,open
    bakery,yes
    florist,no
    tailor,YES
    cobbler,No
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"shop": {"type": "string"}, "open": {"type": "boolean"}}}}
  expected_json_out:
    - {"shop": "bakery", "open": true}
    - {"shop": "florist", "open": false}
    - {"shop": "tailor", "open": true}
    - {"shop": "cobbler", "open": false}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{"shop": row["shop"], "open": row["open"].lower() == "yes"} for row in rows]
        return {"result": json.dumps(out)}

- id: one-column
  name: One column as a list
  description: List the cities, in the order of the file.
  tags: [basics]
  csv_sample: |
    city,country
    Lyon,France
  csv_full: |
    city,country
    Lyon,France
    Porto,Portugal
    Graz,Austria
  desired_schema: {"type": "array", "items": {"type": "string"}}
  expected_json_out:
    - "Lyon"
    - "Porto"
    - "Graz"
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [row["city"] for row in rows]
        return {"result": json.dumps(out)}

- id: renamed-columns
  name: Renamed columns
  description: Give one object for each row. Product Name becomes `name`, and Unit Count becomes `units`.
  tags: [basics]
  csv_sample: |
    Product Name,Unit Count,Shelf
    kettle,4,A
  csv_full: |
    Product Name,Unit Count,Shelf
    kettle,4,A
    toaster,11,C
    whisk,30,A
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"name": {"type": "string"}, "units": {"type": "integer"}}}}
  expected_json_out:
    - {"name": "kettle", "units": 4}
    - {"name": "toaster", "units": 11}
    - {"name": "whisk", "units": 30}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{"name": row["Product Name"], "units": int(row["Unit Count"])} for row in rows]
        return {"result": json.dumps(out)}

- id: filtered-rows
  name: Only some rows
  description: Give the id of each ticket whose state is open.
  tags: [basics]
  csv_sample: |
    id,state
    1,open
    2,closed
  csv_full: |
    id,state
    1,open
    2,closed
    3,reopened
    4,open
  desired_schema: {"type": "array", "items": {"type": "integer"}}
  expected_json_out:
    - 1
    - 4
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [int(row["id"]) for row in rows if row["state"] == "open"]
        return {"result": json.dumps(out)}
