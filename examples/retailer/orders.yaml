name: shop.orders
columns:
  - {name: order_id, type: int64}
  - {name: customer_id, type: int64, required: true}
  - {name: placed_at, type: timestamp, required: true}
  - {name: lines, type: "array<struct<sku: string, qty: int32, price: decimal(9,2)>>", required: true}
  - {name: ship_to, type: "struct<city: string, zip: string>"}
key: [order_id]
partition_by: [year(placed_at), month(placed_at)]
rules:
  - {name: has_lines, check: cardinality(lines) > 0}
