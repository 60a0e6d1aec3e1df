name: shop.stores
columns:
  - {name: store_id, type: int32}
  - {name: city, type: string}
key: [store_id]
write: {mode: upsert}
