- id: nested-object
  name: An object in each row
  description: Give one object for each row, with lat and lon inside `position`.
  tags: [nested]
  csv_sample: |
    buoy,lat,lon
    b1,54.5,-3.25
  csv_full: |
    buoy,lat,lon
    b1,54.5,-3.25
    b2,-10,140.75
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"buoy": {"type": "string"}, "position": {"type": "object", "properties": {"lat": {"type": "number"}, "lon": {"type": "number"}}}}}}
  expected_json_out:
    - {"buoy": "b1", "position": {"lat": 54.5, "lon": -3.25}}
    - {"buoy": "b2", "position": {"lat": -10, "lon": 140.75}}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{"buoy": row["buoy"], "position": {"lat": float(row["lat"]), "lon": float(row["lon"])}} for row in rows]
        return {"result": json.dumps(out)}

- id: list-in-a-cell
  name: A list in one cell
  description: Give one object for each row. Toppings are parted by |, and there may be none.
  tags: [nested]
  csv_sample: |
    pizza,toppings
    funghi,mushroom|thyme
  csv_full: |
    pizza,toppings
    funghi,mushroom|thyme
    bianca,
    rossa,tomato
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"pizza": {"type": "string"}, "toppings": {"type": "array", "items": {"type": "string"}}}}}
  expected_json_out:
    - {"pizza": "funghi", "toppings": ["mushroom", "thyme"]}
    - {"pizza": "bianca", "toppings": []}
    - {"pizza": "rossa", "toppings": ["tomato"]}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{**row, "toppings": row["toppings"].split("|") if row["toppings"] else []} for row in rows]
        return {"result": json.dumps(out)}

- id: grouped-rows
  name: Rows grouped by a key
  description: Give one object for each order, in order of first appearance, with its lines.
  tags: [nested]
  csv_sample: |
    order,sku,count
    A,cup,2
    A,jug,1
  csv_full: |
    order,sku,count
    A,cup,2
    A,jug,1
    B,cup,6
    A,lid,3
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"order": {"type": "string"}, "lines": {"type": "array", "items": {"type": "object", "properties": {"sku": {"type": "string"}, "count": {"type": "integer"}}}}}}}
  expected_json_out:
    - {"order": "A", "lines": [{"sku": "cup", "count": 2}, {"sku": "jug", "count": 1}, {"sku": "lid", "count": 3}]}
    - {"order": "B", "lines": [{"sku": "cup", "count": 6}]}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        groups = {}
        for row in rows:
            groups.setdefault(row["order"], []).append({"sku": row["sku"], "count": int(row["count"])})
        out = [{"order": order, "lines": lines} for order, lines in groups.items()]
        return {"result": json.dumps(out)}

- id: lookup-table
  name: An object keyed by a column
  description: Map each country code to its name.
  tags: [nested]
  csv_sample: |
    code,name
    SE,Sweden
  csv_full: |
    code,name
    SE,Sweden
    NO,Norway
    NA,Namibia
  desired_schema: {"type": "object", "additionalProperties": {"type": "string"}}
  expected_json_out: {"SE": "Sweden", "NO": "Norway", "NA": "Namibia"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = {row["code"]: row["name"] for row in rows}
        return {"result": json.dumps(out)}

- id: totals
  name: Totals by group
  description: Map each team to the sum of its points.
  tags: [nested]
  csv_sample: |
    team,points
    red,3
    blue,1
  csv_full: |
    team,points
    red,3
    blue,1
    red,4
    gold,0
    blue,-2
  desired_schema: {"type": "object", "additionalProperties": {"type": "integer"}}
  expected_json_out: {"red": 7, "blue": -1, "gold": 0}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = {}
        for row in rows:
            out[row["team"]] = out.get(row["team"], 0) + int(row["points"])
        return {"result": json.dumps(out)}

- id: json-in-a-cell
  name: JSON in a cell
  description: Give one object for each row. The settings cell holds a JSON object.
  tags: [nested]
  csv_sample: |
    app,settings
    mail,"{""dark"": true}"
  csv_full: |
    app,settings
    mail,"{""dark"": true}"
    chat,{}
    maps,"{""zoom"": [1, 2]}"
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"app": {"type": "string"}, "settings": {"type": "object"}}}}
  expected_json_out:
    - {"app": "mail", "settings": {"dark": true}}
    - {"app": "chat", "settings": {}}
    - {"app": "maps", "settings": {"zoom": [1, 2]}}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{**row, "settings": json.loads(row["settings"])} for row in rows]
        return {"result": json.dumps(out)}
