- id: leading-zeros
  name: Leading zeros
  description: Give one object for each row. A code is text.
  tags: [numbers]
  csv_sample: |
    code,town
    90210,Hill
  csv_full: |
    code,town
    90210,Hill
    001507,Vale
    00000,Ford
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"code": {"type": "string"}, "town": {"type": "string"}}}}
  expected_json_out:
    - {"code": "90210", "town": "Hill"}
    - {"code": "001507", "town": "Vale"}
    - {"code": "00000", "town": "Ford"}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = rows
        return {"result": json.dumps(out)}

- id: thousands
  name: Thousands separators
  description: Give one object for each row. A population may have commas between thousands.
  tags: [numbers]
  csv_sample: |
    place,population
    Dell,"1,204"
  csv_full: |
    place,population
    Dell,"1,204"
    Mere,87
    Port,"2,500,000"
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"place": {"type": "string"}, "population": {"type": "integer"}}}}
  expected_json_out:
    - {"place": "Dell", "population": 1204}
    - {"place": "Mere", "population": 87}
    - {"place": "Port", "population": 2500000}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{**row, "population": int(row["population"].replace(",", ""))} for row in rows]
        return {"result": json.dumps(out)}

- id: cents
  name: Dollars to cents
  description: Give one object for each row, with the price in whole cents.
  tags: [numbers]
  csv_sample: |
    item,price
    pen,$1.50
  csv_full: |
    item,price
    pen,$1.50
    ink,$19.99
    pad,$0.29
    desk,$80
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"item": {"type": "string"}, "cents": {"type": "integer"}}}}
  expected_json_out:
    - {"item": "pen", "cents": 150}
    - {"item": "ink", "cents": 1999}
    - {"item": "pad", "cents": 29}
    - {"item": "desk", "cents": 8000}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{"item": row["item"], "cents": round(float(row["price"][1:]) * 100)} for row in rows]
        return {"result": json.dumps(out)}

- id: long-integers
  name: Integers too long for a float
  description: Give one object for each row, with the serial as an exact integer.
  tags: [numbers]
  csv_sample: |
    device,serial
    d1,1001
  csv_full: |
    device,serial
    d1,1001
    d2,9007199254740993
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"device": {"type": "string"}, "serial": {"type": "integer"}}}}
  expected_json_out:
    - {"device": "d1", "serial": 1001}
    - {"device": "d2", "serial": 9007199254740993}
  reference: |
    import csv, io, json

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{**row, "serial": int(row["serial"])} for row in rows]
        return {"result": json.dumps(out)}

- id: dates
  name: Dates, day first
  description: Give one object for each row. Turn each date from day/month/year into YYYY-MM-DD.
  tags: [numbers]
  csv_sample: |
    event,date
    thaw,25/03/2024
  csv_full: |
    event,date
    thaw,25/03/2024
    harvest,1/9/2024
    frost,02/11/2023
  desired_schema: {"type": "array", "items": {"type": "object", "properties": {"event": {"type": "string"}, "date": {"type": "string"}}}}
  expected_json_out:
    - {"event": "thaw", "date": "2024-03-25"}
    - {"event": "harvest", "date": "2024-09-01"}
    - {"event": "frost", "date": "2023-11-02"}
  reference: |
    import csv, io, json, datetime

    def execute(input):
        rows = list(csv.DictReader(io.StringIO(input["data"])))
        out = [{**row, "date": str(datetime.datetime.strptime(row["date"], "%d/%m/%Y").date())} for row in rows]
        return {"result": json.dumps(out)}
