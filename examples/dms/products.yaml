name: erp.products
source: {changes: dms}
columns: # In the order of the source table, as the files have no header.
  - {name: sku, type: string}
  - {name: title, type: string}
  - {name: price, type: "decimal(9,2)"}
key: [sku]
