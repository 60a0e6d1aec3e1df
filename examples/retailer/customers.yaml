name: shop.customers
columns:
  - {name: customer_id, type: int64}
  - {name: segment, type: string}
  - {name: changed_at, type: timestamp, required: true}
key: [customer_id]
write: {mode: upsert, order_by: changed_at, history: true}
