# The prompt sees `csv_sample`. The model's code is run on `csv_full`, and must give `expected_json_out`.
- id: postcodes
  name: List the postcodes
  description: Keep leading zeros.
  csv_sample: |
    town,postcode
    Nice,06000
  csv_full: |
    town,postcode
    Nice,06000
    Lille,59000
    Gap,05000
  desired_schema: {type: array, items: {type: string}}
  expected_json_out: ["06000", "59000", "05000"]

- id: stock
  name: Total the stock
  description: An item can be on several rows, and its name can hold a comma.
  csv_sample: |
    item,count
    bolt,4
  csv_full: |
    item,count
    bolt,4
    "nut, small",10
    bolt,3
  desired_schema: {type: object, additionalProperties: {type: integer}}
  expected_json_out: {bolt: 7, "nut, small": 10}

- id: readings
  name: Read the temperatures
  description: An empty cell becomes null.
  csv_sample: |
    hour,celsius
    1,3.5
  csv_full: |
    hour,celsius
    1,3.5
    2,
    3,-1
  desired_schema: {type: array, items: {type: [number, "null"]}}
  expected_json_out: [3.5, null, -1]
