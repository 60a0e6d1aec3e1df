name: crm.customers
source: {changes: debezium}
columns:
  - {name: id, type: int64}
  - {name: name, type: string}
  - {name: joined_on, type: date}
  - {name: credit, type: "decimal(9,2)"}
  - {name: notes, type: string}
key: [id]
