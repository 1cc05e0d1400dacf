- id: empty-cells
  name: Empty cells
  description: Give one object for each row. An empty cell becomes null.
  tags: [missing]
  csv_sample: |
    plant,height
    fern,40
  csv_full: |
    plant,height
    fern,40
    cactus,
    ,0
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"plant": {"type": ["string", "null"]}, "height": {"type": ["integer", "null"]}}}}
  expected_json_out:
    - {"plant": "fern", "height": 40}
    - {"plant": "cactus", "height": null}
    - {"plant": null, "height": 0}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{"plant": row["plant"] or None, "height": int(row["height"]) if row["height"] else None} for row in rows]
        return {"result": json.dumps(out)}

- id: short-rows
  name: Rows that end early
  description: Give one object for each row. A row may end early; its missing fields become null.
  tags: [missing]
  csv_sample: |
    host,port,note
    alpha,80,web
  csv_full: |
    host,port,note
    alpha,80,web
    beta,22
    gamma
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"host": {"type": "string"}, "port": {"type": ["integer", "null"]}, "note": {"type": ["string", "null"]}}}}
  expected_json_out:
    - {"host": "alpha", "port": 80, "note": "web"}
    - {"host": "beta", "port": 22, "note": null}
    - {"host": "gamma", "port": null, "note": null}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{**row, "port": int(row["port"]) if row["port"] else None} for row in rows]
        return {"result": json.dumps(out)}

- id: omitted-keys
  name: Optional keys
  description: Give one object for each row, leaving out the key of each empty cell.
  tags: [missing]
  csv_sample: |
    title,subtitle
    Tides,A field guide
  csv_full: |
    title,subtitle
    Tides,A field guide
    Moss,
    Rocks,An atlas
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"title": {"type": "string"}, "subtitle": {"type": "string"}}}}
  expected_json_out:
    - {"title": "Tides", "subtitle": "A field guide"}
    - {"title": "Moss"}
    - {"title": "Rocks", "subtitle": "An atlas"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{key: value for key, value in row.items() if value} for row in rows]
        return {"result": json.dumps(out)}

- id: null-markers
  name: Words for nothing
  description: Give one object for each row. A rainfall of N/A or - becomes null.
  tags: [missing]
  csv_sample: |
    month,rainfall
    Jan,41.5
    Feb,N/A
  csv_full: |
    month,rainfall
    Jan,41.5
    Feb,N/A
    Mar,-
    Apr,0
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"month": {"type": "string"}, "rainfall": {"type": ["number", "null"]}}}}
  expected_json_out:
    - {"month": "Jan", "rainfall": 41.5}
    - {"month": "Feb", "rainfall": null}
    - {"month": "Mar", "rainfall": null}
    - {"month": "Apr", "rainfall": 0}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{**row, "rainfall": None if row["rainfall"] in ("N/A", "-") else float(row["rainfall"])} for row in rows]
        return {"result": json.dumps(out)}

- id: blank-lines
  name: Blank lines
  description: Give one object for each row. Blank lines are not rows.
  tags: [missing]
  csv_sample: |
    key,value
    a,x
  csv_full: |
    key,value
    a,x

    b,y


    c,z
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"key": {"type": "string"}, "value": {"type": "string"}}}}
  expected_json_out:
    - {"key": "a", "value": "x"}
    - {"key": "b", "value": "y"}
    - {"key": "c", "value": "z"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = rows
        return {"result": json.dumps(out)}

- id: no-rows
  name: A header and nothing else
  description: Give one object for each row. The file may have no rows.
  tags: [missing]
  csv_sample: |
    sku,label
  csv_full: |
    sku,label
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"sku": {"type": "string"}, "label": {"type": "string"}}}}
  expected_json_out: []
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = rows
        return {"result": json.dumps(out)}
